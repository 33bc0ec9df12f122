"""What `turnwatch up` does. It imports no Django: it runs all day beside the real work."""
