"""What outcomes say about a predictor: its report, its drift alarm, and a new calibration."""
