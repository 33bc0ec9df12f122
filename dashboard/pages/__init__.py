"""Everything that a person sees in the browser, but for the admin."""
