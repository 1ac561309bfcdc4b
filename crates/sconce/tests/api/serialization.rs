//! Tensors through serde.

use sconce::prelude::*;
use sconce::{AnyBackend, Generator};

use crate::on_each;

fn parse(text: &str) -> serde_json::Result<Tensor<AnyBackend>> {
    serde_json::from_str(text)
}

#[test]
fn the_stored_form_does_not_change() {
    let text = r#"{"shape":[2,2],"data":{"bf16":[1.5,"nan","inf","-inf"]}}"#;
    assert_eq!(serde_json::to_string(&parse(text).unwrap()).unwrap(), text);
    assert_eq!(
        serde_json::to_string(&(DType::BF16, Generator::seed(7))).unwrap(),
        r#"["bf16",{"state":7}]"#
    );
}

#[test]
fn every_dtype_survives_json_and_a_binary_format() {
    on_each(|device| {
        let values =
            Tensor::from_array([[0.1, -0.0, 3e38], [1e-42, f64::INFINITY, -9e18]], device)?;
        for &dtype in DType::ALL {
            let x = values.clone().cast(dtype)?.transpose(0, 1)?;
            let binary = postcard::from_bytes(&postcard::to_allocvec(&x).unwrap()).unwrap();
            for copy in [parse(&serde_json::to_string(&x).unwrap()).unwrap(), binary] {
                assert_eq!((copy.dtype(), copy.shape()), (dtype, x.shape()));
                assert!(copy.to_device(device)?.allclose(&x, 0.0, 0.0)?, "{dtype}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_shape_that_does_not_fit_its_data_is_refused() {
    for (shape, message) in
        [("[3]", "do not fill"), ("[4294967296,4294967296]", "too many elements")]
    {
        let error = parse(&format!(r#"{{"data":{{"u8":[1]}},"shape":{shape}}}"#)).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
