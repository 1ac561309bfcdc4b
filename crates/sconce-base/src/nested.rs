//! Array literals of any depth.

use crate::Element;

/// An element, or an array of these: `1.0`, `[1, 2]` or `[[true], [false]]`.
pub trait NestedArray: sealed::Flatten {}

impl<A: sealed::Flatten> NestedArray for A {}

mod sealed {
    pub trait Flatten {
        type Element: crate::Element;

        fn push_shape(shape: &mut Vec<usize>);
        fn push_elements(&self, elements: &mut Vec<Self::Element>);
    }
}

impl<T: Element> sealed::Flatten for T {
    type Element = T;

    fn push_shape(_: &mut Vec<usize>) {}

    fn push_elements(&self, elements: &mut Vec<T>) {
        elements.push(*self);
    }
}

impl<A: sealed::Flatten, const N: usize> sealed::Flatten for [A; N] {
    type Element = A::Element;

    fn push_shape(shape: &mut Vec<usize>) {
        shape.push(N);
        A::push_shape(shape);
    }

    fn push_elements(&self, elements: &mut Vec<Self::Element>) {
        self.iter().for_each(|inner| inner.push_elements(elements));
    }
}
