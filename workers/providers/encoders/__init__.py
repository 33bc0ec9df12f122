"""History in, a request body out. Nothing here touches the network."""
