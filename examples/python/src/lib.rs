//! A Python module whose `Tensor` takes NumPy's and PyTorch's tensors, and which they take in turn.

use dlpark::python::{ImportedDlpack, from_dlpack as receive};
use dlpark::{legacy, versioned};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use sconce::dlpack::{from_dlpack, into_dlpack};
use sconce::{Device, NdArray};

/// DLPack's name for the CPU.
const CPU: (i32, i32) = (1, 0);

fn raised(error: sconce::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// A value: nothing that is done to an array changes it.
#[pyclass]
struct Tensor {
    value: Option<sconce::Tensor<NdArray>>,
    /// Whether the next export takes the value, so that it needs no copy.
    is_released: bool,
}

impl Tensor {
    fn of(value: sconce::Result<sconce::Tensor<NdArray>>) -> PyResult<Self> {
        Ok(Self { value: Some(value.map_err(raised)?), is_released: false })
    }

    fn value(&self) -> PyResult<sconce::Tensor<NdArray>> {
        self.value.clone().ok_or_else(|| PyValueError::new_err("this tensor was given away"))
    }
}

#[pymethods]
impl Tensor {
    /// Copies any array that has `__dlpack__`.
    #[new]
    fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (device, imported) = (Device::default(), receive(array.as_borrowed(), None, None)?);
        // SAFETY: the array's library described it, and no Python code runs during the copy.
        Self::of(unsafe {
            match imported {
                ImportedDlpack::Legacy(managed) => from_dlpack(&managed, &device),
                ImportedDlpack::Versioned(managed) => from_dlpack(&managed, &device),
            }
        })
    }

    fn softmax(&self, axis: i64) -> PyResult<Self> {
        Self::of(self.value()?.softmax(axis))
    }

    /// Where its buffer is, to show what is copied.
    fn address(&self) -> PyResult<Option<usize>> {
        Ok(self.value()?.storage_address())
    }

    /// Lets the next `from_dlpack` take the buffer. This tensor cannot be used after that.
    fn release(mut this: PyRefMut<'_, Self>) -> PyRefMut<'_, Self> {
        this.is_released = true;
        this
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        CPU
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__(
        &mut self,
        py: Python<'_>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        if stream.is_some() || dl_device.is_some_and(|device| device != CPU) {
            return Err(PyBufferError::new_err("this tensor is on the CPU"));
        }
        if copy == Some(false) && !self.is_released {
            return Err(PyBufferError::new_err("only a released tensor is shared with no copy"));
        }
        // While `self` holds the buffer too, Sconce exports a copy.
        let value = self.value()?;
        self.value.take_if(|_| self.is_released);
        if max_version.is_some_and(|(major, _)| major >= 1) {
            let managed: versioned::Dlpack = into_dlpack(value).map_err(raised)?;
            managed.into_py_any(py)
        } else {
            let managed: legacy::Dlpack = into_dlpack(value).map_err(raised)?;
            managed.into_py_any(py)
        }
    }
}

#[pymodule]
fn sconce_example(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tensor>()
}
