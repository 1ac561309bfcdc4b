//! Properties of layouts, checked against plain enumeration of their offsets.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn layouts() -> impl Strategy<Value = Layout> {
    let strides = prop::sample::select(&[0usize, 1, 2, 3, 4, 6, 8, 12, 24][..]);
    (prop::collection::vec((1usize..5, strides), 0..4), 0usize..3).prop_map(|(axes, offset)| {
        let (shape, strides) = axes.into_iter().unzip();
        Layout { shape, strides, offset }
    })
}

fn elements(layout: &Layout) -> Vec<usize> {
    layout.offsets().collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn dense_means_each_element_of_the_span_once(layout in layouts()) {
        let mut sorted = elements(&layout);
        sorted.sort_unstable();
        prop_assert_eq!(sorted.last().unwrap() + 1, layout.offset + layout.span());
        let consecutive = sorted.into_iter().eq(layout.offset..layout.offset + layout.numel());
        prop_assert_eq!(layout.is_dense(), consecutive);
    }

    #[test]
    fn merging_keeps_the_order_of_elements(layout in layouts()) {
        prop_assert_eq!(elements(&layout.merged()), elements(&layout));
    }

    #[test]
    fn a_reshape_is_a_view_exactly_when_strides_exist(layout in layouts(), rows in 1usize..7) {
        let rows = (1..=rows).rfind(|rows| layout.numel() % rows == 0).unwrap();
        let columns = layout.numel() / rows;
        let wanted = elements(&layout);
        let step = |to: usize| wanted.get(to).map_or(0, |element| element - layout.offset);
        let only_candidate = Layout {
            shape: smallvec::smallvec![rows, columns],
            strides: smallvec::smallvec![step(columns), step(1)],
            offset: layout.offset,
        };
        let expected = (elements(&only_candidate) == wanted).then_some(wanted);
        let mut view = layout;
        prop_assert_eq!(view.reshape(&[rows, columns]).then(|| elements(&view)), expected);
    }
}
