"""CPU and CUDA devices behind one allocate / copy / launch interface, and their compilers."""
