"""Wire events in, calls on the assembler out. Nothing here touches the network."""
