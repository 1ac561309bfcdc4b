//! What the examples share: choosing a device, and plotting.

use std::path::Path;

use plotters::prelude::*;
use sconce::{AnyBackend, DType, Device, Tensor};

pub(crate) type Outcome = Result<(), Box<dyn std::error::Error>>;

/// The device that the first argument names, such as `candle`.
pub(crate) fn device() -> sconce::Result<Device<AnyBackend>> {
    std::env::args().nth(1).as_deref().unwrap_or("ndarray").parse()
}

/// Draws each named curve over `xs`, as an SVG file.
pub(crate) fn plot(
    path: &Path,
    title: &str,
    xs: &Tensor<AnyBackend>,
    curves: &[(&str, Tensor<AnyBackend>)],
) -> Outcome {
    let values = |x: &Tensor<AnyBackend>| x.clone().cast(DType::F32)?.into_vec::<f32>();
    let span = |all: &[f32]| {
        all.iter().copied().fold(f32::MAX, f32::min)..all.iter().copied().fold(f32::MIN, f32::max)
    };
    let (xs, ys) =
        (values(xs)?, curves.iter().map(|it| values(&it.1)).collect::<Result<Vec<_>, _>>()?);
    let area = SVGBackend::new(path, (720, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 20))
        .margin(15)
        .x_label_area_size(30)
        .y_label_area_size(45)
        .build_cartesian_2d(span(&xs), span(&ys.concat()))?;
    chart.configure_mesh().max_light_lines(0).draw()?;
    for (number, ((name, _), ys)) in curves.iter().zip(ys).enumerate() {
        let style = Palette99::pick(number).stroke_width(2);
        chart
            .draw_series(LineSeries::new(xs.iter().copied().zip(ys), style))?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart.configure_series_labels().background_style(WHITE).border_style(BLACK).draw()?;
    area.present()?;
    println!("wrote {}", path.display());
    Ok(())
}
