"""Renders Markdown in helper processes, since a model's text is hostile input to the parser.

A regular expression that runs away holds the GIL, so no thread of the web process could bound it.
`program` is what a helper runs, and `helpers` starts them and hands them text.
"""
