"""What comes back after an answer: outcomes, reviews, and the reports that they make possible."""
