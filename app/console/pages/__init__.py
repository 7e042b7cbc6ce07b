"""The console's pages, with one module for each part of the navigation."""
