"""The exceptions, which the extension module raises too."""


class Error(Exception):
    """Why there is no result. `str()` gives the whole diagnostic.

    Attributes:
        message: The cause alone.
        diagnostic: The cause with the source lines, carets and repairs, as the command prints it.
    """

    __module__ = "orthoscore"

    def __init__(self, message: str, diagnostic: str | None = None) -> None:
        super().__init__(message, diagnostic)
        self.message = message
        self.diagnostic = diagnostic or f"error: {message}"

    def __str__(self) -> str:
        return self.diagnostic.removeprefix("error: ")


class InputError(Error, ValueError):
    """The options, the model or the data is wrong. The command's status is 2."""

    __module__ = "orthoscore"


class RefusalError(Error, ArithmeticError):
    """The mathematics refuses: not identified, not regular, no root. The command's status is 3."""

    __module__ = "orthoscore"


class InternalError(Error, RuntimeError):
    """A fault in orthoscore itself."""

    __module__ = "orthoscore"
