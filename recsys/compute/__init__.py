"""This package has the kernels that several parts share, and the threads that run kernels.

A kernel may call only kernels of its own file and of this package. Numba notices a change in the
first, and `kernel` notices one in the second, so compiled code is never stale.
"""
