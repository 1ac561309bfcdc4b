//! `derive(Module)`. Use it through `sconce::nn`.

#![forbid(unsafe_code)]

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Data, DeriveInput, Fields, Generics, Ident, LitStr, Path, Type, TypeParamBound,
    WherePredicate, parse_quote,
};

/// Implements `Module` by visiting each field under its name.
///
/// A tuple's fields are named by their position, and an enum visits its present variant. Every
/// field must be a `Module`, as numbers, strings and collections of modules are, or be skipped.
///
/// | Attribute | Effect |
/// |---|---|
/// | `#[module(skip)]` | Leaves a field out |
/// | `#[module(rename = "a.b")]` | Gives a field another name |
/// | `#[module(flatten)]` | Gives a field no name of its own |
/// | `#[module(crate = path)]` | On the type: where `Module` is, if not in `::sconce::nn` |
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&syn::parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let nn = crate_path(&input.attrs)?;
    let mut types = Vec::new();
    let arms = match &input.data {
        Data::Struct(data) => vec![arm(quote!(Self), &data.fields, &mut types)?],
        Data::Enum(data) => {
            let variants = data.variants.iter().map(|variant| (&variant.ident, &variant.fields));
            variants
                .map(|(name, fields)| arm(quote!(Self::#name), fields, &mut types))
                .collect::<syn::Result<_>>()?
        }
        Data::Union(_) => {
            return Err(syn::Error::new(Span::call_site(), "a union cannot be a Module"));
        }
    };

    let mut generics = input.generics.clone();
    let backend = match backend_parameter(&generics) {
        Some(backend) => {
            // A bound on every field would send a type that contains itself round in circles.
            let others: Vec<_> = generics
                .type_params()
                .map(|param| &param.ident)
                .filter(|name| **name != backend)
                .collect();
            types.retain(|field| mentions(field.to_token_stream(), &others));
            backend
        }
        None => {
            generics.params.push(parse_quote!(__B: #nn::__Backend));
            format_ident!("__B")
        }
    };
    generics.make_where_clause().predicates.extend(
        types.iter().map(|field| -> WherePredicate { parse_quote!(#field: #nn::Module<#backend>) }),
    );

    let (name, arguments) = (&input.ident, input.generics.split_for_impl().1);
    let (parameters, _, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #nn::Module<#backend> for #name #arguments #bounds {
            fn visit(&self, __visitor: &mut #nn::Visitor<#backend>) {
                match *self { #(#arms)* }
            }
        }
    })
}

/// A `match` arm that visits `fields`. Their types are added to `types`.
fn arm<'a>(
    path: TokenStream,
    fields: &'a Fields,
    types: &mut Vec<&'a Type>,
) -> syn::Result<TokenStream> {
    let (mut bindings, mut visits) = (Vec::new(), Vec::new());
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let own =
            field.ident.as_ref().map_or(position.to_string(), |name| name.unraw().to_string());
        if let Some(name) = field_name(&field.attrs, own)? {
            let binding = format_ident!("__field{position}");
            bindings.push(quote!(#member: ref #binding,));
            visits.push(quote!(__visitor.child(#name, #binding);));
            types.push(&field.ty);
        }
    }
    Ok(quote!(#path { #(#bindings)* .. } => { #(#visits)* }))
}

/// `None` for a field that is skipped.
fn field_name(attributes: &[Attribute], own: String) -> syn::Result<Option<String>> {
    let mut name = Some(own);
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|meta| {
            name = match meta.path.get_ident().map(Ident::to_string).as_deref() {
                Some("skip") => None,
                Some("flatten") => Some(String::new()),
                Some("rename") => Some(meta.value()?.parse::<LitStr>()?.value()),
                _ => return Err(meta.error("expected `skip`, `flatten` or `rename = \"..\"`")),
            };
            Ok(())
        })?;
    }
    Ok(name)
}

fn crate_path(attributes: &[Attribute]) -> syn::Result<Path> {
    let mut path = parse_quote!(::sconce::nn);
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("crate") {
                return Err(meta.error("expected `crate = path`"));
            }
            path = meta.value()?.parse()?;
            Ok(())
        })?;
    }
    Ok(path)
}

/// The type parameter that is bounded by `Backend`, in place or in the `where` clause.
fn backend_parameter(generics: &Generics) -> Option<Ident> {
    let is_backend = |bound: &TypeParamBound| match bound {
        TypeParamBound::Trait(bound) => {
            bound.path.segments.last().is_some_and(|last| last.ident == "Backend")
        }
        _ => false,
    };
    let in_place = generics
        .type_params()
        .find(|param| param.bounds.iter().any(is_backend))
        .map(|param| &param.ident);
    let in_clause =
        generics.where_clause.iter().flat_map(|clause| &clause.predicates).find_map(|predicate| {
            match predicate {
                WherePredicate::Type(bounded) if bounded.bounds.iter().any(is_backend) => {
                    match &bounded.bounded_ty {
                        Type::Path(bounded) => bounded.path.get_ident(),
                        _ => None,
                    }
                }
                _ => None,
            }
        });
    in_place.or(in_clause).cloned()
}

fn mentions(tokens: TokenStream, names: &[&Ident]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => names.contains(&&name),
        TokenTree::Group(group) => mentions(group.stream(), names),
        _ => false,
    })
}
