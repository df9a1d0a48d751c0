"""Small programs that between them use all the built-in code; see `metricspace.precompile`.

A wheel carries the machine code that they use. Each dtype, layout and read-only flag of an array
makes different code, so an exercise is needed for each that can reach a compiled function.
"""
