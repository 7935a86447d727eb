"""The public calls that patch. What they need is imported on first use."""

from contextlib import ExitStack


def patch() -> ExitStack:
    """Make SciPy's, scikit-learn's and pykdtree's neighbour classes knnfast's, in every module.

    It reaches modules that are already imported, those imported later, and new workers of
    multiprocessing and joblib. It imports none of those libraries. See docs/patching.md.

    Returns
    -------
    context manager
        Leaving it unpatches, unless the program was patched before this call.

    Examples
    --------
    >>> from scipy.interpolate import NearestNDInterpolator
    >>> with patch():
    ...     nearest = NearestNDInterpolator([[0, 0], [3, 4]], [10, 20])
    >>> type(nearest.tree).__module__.startswith("knnfast"), nearest(3, 3).item()
    (True, 20.0)
    """
    from knnfast._patching import switch

    context = ExitStack()
    if switch.start():
        context.callback(switch.stop)
    return context


def unpatch() -> None:
    """Undo `patch`, if it is in force. Objects that were made under it go on working."""
    from knnfast._patching import switch

    switch.stop()
