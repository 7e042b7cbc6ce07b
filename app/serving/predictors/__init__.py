"""Predictors: names whose revisions put a calibration and a policy into service."""
