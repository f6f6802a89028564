"""Exporting a whole model as one ONNX file, which runs without openset.

``whole`` writes the graph, and ``checking`` makes sure that it answers as ``predict`` does.
"""
