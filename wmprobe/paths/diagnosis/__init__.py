"""Context or weights?"""
