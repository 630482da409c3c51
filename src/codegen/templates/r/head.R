@@ head
# Call `fit` with the columns by name. A vector `x` is a matrix, or the columns `x1`, `x2`, ...
#
# In the tables, a size is a length, or the least length if it is `like` that of an observed vector.
# A place is one entry of a group or, with a design, one for each entry of that observed vector.
# A system is equations in blocks. The parameters reach a row through its `indices`. From those and
# the `columns`, `rows` gives a value, the weight of each term, and each slope of a weight.

