"""MindIR, MindSpore's file of a graph with its weights."""
