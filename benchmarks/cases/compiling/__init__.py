"""Programs that are slow to compile, one a file. `# here` marks the loop, and `fixed` is a fix by hand."""
