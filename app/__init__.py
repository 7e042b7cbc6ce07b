"""Coverset: conformal prediction over HTTP, with a durable record of every answer."""
