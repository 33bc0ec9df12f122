"""Sessions that opencode ran: `reading` judges them, `writer` stores them, `watching` follows."""
