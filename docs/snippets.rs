//! Compiles the Rust in the manual.
//!
//! A block is a doctest, unless it is marked `ignore`. Then it must be an excerpt of a file that its page links to.

macro_rules! pages {
    ($($page:ident = $file:literal)+) => {
        $(#[cfg(doctest)]
        #[doc = include_str!($file)]
        mod $page {})+

        #[cfg(test)]
        const COMPILED: &[&str] = &[$($file),+];
    };
}

pages! {
    interop = "interop.md"
    linalg = "linalg.md"
    modules = "modules.md"
    ownership = "ownership.md"
    quantization = "quantization.md"
    training = "training.md"
    weights = "weights.md"
    writing_a_backend = "writing-a-backend.md"
}

#[test]
fn every_block_is_a_doctest_or_an_excerpt() {
    use std::fs;

    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let names =
        fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut excerpts = 0;
    for name in names.filter(|name| name.ends_with(".md")) {
        let page = fs::read_to_string(&name).unwrap();
        let links = page.split("](").filter_map(|rest| rest.split_once(')')).map(|link| link.0);
        let sources = links.filter(|link| link.ends_with(".rs") || link.ends_with(".py"));
        let sources: String =
            sources.map(|link| squeezed(&fs::read_to_string(link).unwrap())).collect();
        for block in page.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                // `sconce-mpi` compiles its own page.
                ("rust", _) => assert!(
                    COMPILED.contains(&&*name) || name == "distributed.md",
                    "{name} is not compiled"
                ),
                ("rust,ignore" | "python", code) => {
                    assert!(
                        sources.contains(&squeezed(code)),
                        "no file that {name} links to has:\n{code}"
                    );
                    excerpts += 1;
                }
                (language, _) => {
                    assert!(!language.starts_with("rust"), "{name} has a block of {language}")
                }
            }
        }
    }
    assert!(excerpts > 0);
}
