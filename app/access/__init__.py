"""Who is calling, and what they may do: API keys, scopes, console sessions and retries."""
