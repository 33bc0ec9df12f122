"""Five wire protocols behind one meaning. Nothing here imports Django."""
