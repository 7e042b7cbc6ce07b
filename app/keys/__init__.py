"""Keys with scopes: who is calling, and whether they may."""
