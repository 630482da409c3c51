@@ solver
# Everything from here on is the same for every model.


class InputError(ValueError):
    """The data or the options are wrong."""


class Refusal(ArithmeticError):
    """The equations have no solution that can be trusted."""


class Data:
    """For each observed variable, a matrix with a row for each entry."""

    def __init__(self, groups):
        self.groups, self.rows = groups, groups[0].shape[1]

    def length(self, size):
        return size.length if size.like is None else len(self.groups[size.like])

    def select(self, rows):
        return Data([np.ascontiguousarray(group[:, rows]) for group in self.groups])

    def sides(self, sizes, places):
        """The positions that each place stands for, with its design, and how many there are."""
        offsets = np.cumsum([0, *map(self.length, sizes)])
        sides = []
        for place in places:
            first = offsets[place.group] + place.entry
            width = 1 if place.design is None else len(self.groups[place.design])
            sides.append((slice(first, first + width), place.design))
        return sides, offsets[-1]

    def blocks(self, system, theta):
        """Each block of rows, with the outputs of a system there."""
        indices, _ = self.sides([p.size for p in MODEL.parameters], system.indices)
        fixed = np.empty(system.constant_count)
        if system.constants:
            system.constants([theta[at][0] for at, design in indices if design is None], fixed)
        for first in range(0, self.rows, BLOCK):
            block = [group[:, first : first + BLOCK] for group in self.groups]
            columns = [block[place.group][place.entry] for place in system.columns]
            columns += [theta[at] @ block[design] for at, design in indices if design is not None]
            out = np.empty((1 + len(system.terms) + len(system.slopes), block[0].shape[1]))
            system.rows(fixed, columns, out)
            yield block, out

    def sums(self, system, theta):
        """The value, the equations, their derivative and their outer product, over all rows."""
        indices, _ = self.sides([p.size for p in MODEL.parameters], system.indices)
        terms, count = self.sides(system.blocks, system.terms)
        at = SimpleNamespace(value=0.0, equations=np.zeros(count), meat=np.zeros((count, count)))
        at.derivative = np.zeros((count, len(theta)))
        for block, out in self.blocks(system, theta):
            scores = np.zeros((count, out.shape[1]))
            for (rows, design), weight in zip(terms, out[1:]):
                scores[rows] += weight if design is None else block[design] * weight
            at.value += out[0].sum()
            at.equations += scores.sum(axis=1)
            at.meat += scores @ scores.T
            for slope, weight in zip(system.slopes, out[1 + len(terms) :]):
                (rows, left), (columns, right) = terms[slope.term], indices[slope.index]
                if right is not None:
                    cross = (weight[None] if left is None else block[left] * weight) @ block[right].T
                else:
                    cross = weight.sum() if left is None else block[left] @ weight[:, None]
                at.derivative[rows, columns] += cross
                if system.minimises and slope.term != slope.index:
                    at.derivative[columns, rows] += np.transpose(cross)
        return at


def invert(matrix, definite=False):
    """None if the matrix is singular in any units or, with `definite`, not positive definite."""
    left, right = np.ones((len(matrix), 1)), np.ones(len(matrix))
    for _ in range(10):
        sizes = np.abs(matrix)
        down, across = sizes.max(axis=1, keepdims=True) ** -0.5, sizes.max(axis=0) ** -0.5
        matrix, left, right = matrix * down * across, left * down, right * across
    try:
        if definite:
            np.linalg.cholesky(matrix)
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    return right[:, None] * inverse * left.T if (np.abs(inverse) < 1e12).all() else None


def influence(derivative, variance):
    """From the sums of the equations to the error in the parameters, or None.

    Spare equations are weighted by their inverse variance, as in iterated GMM.
    """
    if len(derivative) <= derivative.shape[1]:
        return invert(derivative) if len(derivative) == derivative.shape[1] else None
    weight = invert(variance, definite=True)
    bread = None if weight is None else invert(derivative.T @ weight @ derivative, definite=True)
    return None if bread is None else bread @ derivative.T @ weight


