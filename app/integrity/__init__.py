"""Tamper evidence and retention: the hash chain, its verification, and archives."""
