"""``cheetah upgrade``.

It uses only click and the standard library, so that an older environment can run it from a new wheel.
"""
