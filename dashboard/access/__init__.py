"""Who may do what: people, their roles, sign-in links and API tokens."""
