"""SciPy's BLAS beside our threads. `.ci/portability blas` runs these on other libraries."""

from threadpoolctl import OpenBLASController


def test_threadpoolctl_can_still_hand_openblas_to_another_thread():
    """The one name that we use from outside threadpoolctl's `__all__`. Its README describes it."""
    assert callable(OpenBLASController.clear_controlling_thread)
    OpenBLASController.clear_controlling_thread(force=True)
