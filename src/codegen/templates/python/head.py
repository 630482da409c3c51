@@ head
"""Call `fit` with the columns by name. A vector `x` is a matrix, or the columns `x1`, `x2`, ..."""

from types import SimpleNamespace

import numpy as np
from scipy import special

BLOCK = 8192

# A Size is a length, or the least length if it is `like` that of an observed vector.
# A Place is one entry of a group or, with a design, one for each entry of that observed vector.
# A System is equations in blocks. The parameters reach a row through its `indices`. From those and
# the `columns`, `rows` gives a value, the weight of each term, and each Slope of a weight.
Size = Place = Slope = System = Observed = Parameter = Report = Model = SimpleNamespace


