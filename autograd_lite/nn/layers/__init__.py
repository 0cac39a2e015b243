"""The modules. Each keeps its settings and parameters, and leaves the work to nn.functional."""
