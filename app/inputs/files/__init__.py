"""Tables in the formats that users already have. Each reader yields Arrow columns, block by block."""
