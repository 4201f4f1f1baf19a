"""The CUDA driver, with its status codes turned into errors."""

from typing import Any

from defect_perception.errors import BackendError


class Gpu:
    """The first GPU's primary context, which TensorRT shares."""

    def __init__(self) -> None:
        try:
            from cuda.bindings import driver

            self.driver: Any = driver
            self.call("cuInit", 0)
        except (ImportError, RuntimeError) as error:
            raise BackendError(
                f"TensorRT cannot run here: CUDA is unavailable ({error})"
            ) from error
        device = self.call("cuDeviceGet", 0)
        self.name: str = self.call("cuDeviceGetName", 128, device).split(b"\0")[0].decode()
        # Boards of one name differ in their number of multiprocessors, and engines depend on it.
        traits = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        major, minor, count = (
            self.call(
                "cuDeviceGetAttribute",
                getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{trait}"),
                device,
            )
            for trait in traits
        )
        self.identity = f"{self.name} sm{major}{minor} x{count}"
        self._context = self.call("cuDevicePrimaryCtxRetain", device)
        self.use_in_this_thread()

    def use_in_this_thread(self) -> None:
        self.call("cuCtxSetCurrent", self._context)

    def call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.driver, function)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"CUDA's {function} failed with {status.name}")
        return results[0] if results else None
