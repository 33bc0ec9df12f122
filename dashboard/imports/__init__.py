"""The page that imports uploaded files."""
