//! AVX2, and the dot products of VNNI at 256 and at 512 bits.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{LANES, Vectors, Work, intrinsics};

/// Only [`all`](Self::all) makes one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Set(Level);

#[derive(Clone, Copy, Debug)]
enum Level {
    Avx2,
    AvxVnni,
    Avx512Vnni,
}

impl Set {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        macro_rules! has {
            ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
        }
        let levels = [
            (Level::Avx2, true),
            (Level::AvxVnni, has!("avxvnni")),
            (Level::Avx512Vnni, has!("avx512f" "avx512bw" "avx512vl" "avx512vnni")),
        ];
        levels.into_iter().filter(|it| it.1 && has!("avx2" "fma" "f16c")).map(|it| Self(it.0))
    }

    pub(super) fn run<const FORMAT: usize>(self, blocks: &[u8], work: impl Work) {
        macro_rules! with {
            ($features:literal, $vectors:expr) => {{
                #[target_feature(enable = $features)]
                fn run<const FORMAT: usize>(blocks: &[u8], work: impl Work) {
                    work.run::<_, FORMAT>($vectors, blocks);
                }
                // SAFETY: `all` found these features.
                unsafe { run::<FORMAT>(blocks, work) }
            }};
        }
        match self.0 {
            Level::Avx2 => with!("avx2,fma,f16c", Avx2::<false>),
            Level::AvxVnni => with!("avx2,fma,f16c,avxvnni", Avx2::<true>),
            Level::Avx512Vnni => with!("avx512f,avx512bw,avx512vl,avx512vnni", Avx512),
        }
    }
}

#[derive(Clone, Copy)]
struct Avx2<const VNNI: bool>;

impl<const VNNI: bool> Vectors for Avx2<VNNI> {
    type Vector = __m256i;

    const TILE: usize = 1;
    const TAKES_SIGNED: bool = !VNNI;

    intrinsics! {
        gather(lanes: [&[u8; 16]; LANES]) -> __m256i =
            _mm256_set_m128i(cast(*lanes[1]), cast(*lanes[0]));
        repeat(lane: &[u8; 16]) -> __m256i = _mm256_broadcastsi128_si256(cast(*lane));
        splat(word: u32) -> __m256i = _mm256_set1_epi32(word.cast_signed());
        and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        or(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        add(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi8(a, b);
        equal(a: __m256i, b: __m256i) -> __m256i = _mm256_cmpeq_epi8(a, b);
        shift(a: __m256i, count: i32) -> __m256i = match count {
            0.. => _mm256_srl_epi16(a, _mm_cvtsi32_si128(count)),
            _ => _mm256_sll_epi16(a, _mm_cvtsi32_si128(-count)),
        };
        shuffle(a: __m256i, places: __m256i) -> __m256i = _mm256_shuffle_epi8(a, places);
        transpose(vectors: [__m256i; 4]) -> [__m256i; 4] = {
            let [a, b, c, d] = vectors;
            let (ab, cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
            let [first, second] = [_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd)];
            let (ab, cd) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            [first, second, _mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd)]
        };
        widen(a: __m256i, at: usize) -> __m256i = {
            let halves = _mm256_shuffle_epi8(a, _mm256_set1_epi16(at as i16 * 0x101 + 0x100));
            cast(_mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(halves))))
        };
        convert(a: __m256i) -> __m256i = cast(_mm256_cvtepi32_ps(a));
        mul(a: __m256i, b: __m256i) -> __m256i = cast(_mm256_mul_ps(cast(a), cast(b)));
        mul_add(a: __m256i, b: __m256i, c: __m256i) -> __m256i =
            cast(_mm256_fmadd_ps(cast(a), cast(b), cast(c)));
        dot(sums: __m256i, codes: &[__m256i], inputs: &[__m256i], bits: usize) -> __m256i = {
            // Without VNNI, pairs of products are added in 16 bits for as long as they fit.
            let (mut sums, mut pairs, fitting) = (sums, _mm256_setzero_si256(), (128 >> bits).max(1));
            for at in 0..codes.len() {
                let (code, input) = (codes[at], inputs[at]);
                if VNNI {
                    sums = _mm256_dpbusd_avx_epi32(sums, code, input);
                    continue;
                }
                pairs = _mm256_add_epi16(pairs, match bits {
                    8 => _mm256_maddubs_epi16(_mm256_abs_epi8(code), _mm256_sign_epi8(input, code)),
                    _ => _mm256_maddubs_epi16(code, input),
                });
                if (at + 1) % fitting == 0 || at + 1 == codes.len() {
                    sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
                    pairs = _mm256_setzero_si256();
                }
            }
            sums
        };
        prefetch(place: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(place.cast());
    }
}

#[derive(Clone, Copy)]
struct Avx512;

impl Vectors for Avx512 {
    type Vector = __m512i;

    const TILE: usize = 2;
    const TAKES_SIGNED: bool = false;

    intrinsics! {
        gather(lanes: [&[u8; 16]; LANES]) -> __m512i = {
            let low = _mm256_set_m128i(cast(*lanes[1]), cast(*lanes[0]));
            let high = _mm256_set_m128i(cast(*lanes[3]), cast(*lanes[2]));
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
        };
        repeat(lane: &[u8; 16]) -> __m512i = _mm512_broadcast_i32x4(cast(*lane));
        splat(word: u32) -> __m512i = _mm512_set1_epi32(word.cast_signed());
        and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        add(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi8(a, b);
        equal(a: __m512i, b: __m512i) -> __m512i = _mm512_movm_epi8(_mm512_cmpeq_epi8_mask(a, b));
        shift(a: __m512i, count: i32) -> __m512i = match count {
            0.. => _mm512_srl_epi16(a, _mm_cvtsi32_si128(count)),
            _ => _mm512_sll_epi16(a, _mm_cvtsi32_si128(-count)),
        };
        shuffle(a: __m512i, places: __m512i) -> __m512i = _mm512_shuffle_epi8(a, places);
        transpose(vectors: [__m512i; 4]) -> [__m512i; 4] = {
            let [a, b, c, d] = vectors;
            let (ab, cd) = (_mm512_unpacklo_epi32(a, b), _mm512_unpacklo_epi32(c, d));
            let [first, second] = [_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd)];
            let (ab, cd) = (_mm512_unpackhi_epi32(a, b), _mm512_unpackhi_epi32(c, d));
            [first, second, _mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd)]
        };
        widen(a: __m512i, at: usize) -> __m512i = {
            let firsts: __m512i = cast([[0i16; 4], [8; 4], [16; 4], [24; 4], [0; 4], [0; 4], [0; 4], [0; 4]]);
            let places = _mm512_add_epi16(firsts, _mm512_set1_epi16(at as i16 / 2));
            cast(_mm512_cvtph_ps(_mm512_castsi512_si256(_mm512_permutexvar_epi16(places, a))))
        };
        convert(a: __m512i) -> __m512i = cast(_mm512_cvtepi32_ps(a));
        mul(a: __m512i, b: __m512i) -> __m512i = cast(_mm512_mul_ps(cast(a), cast(b)));
        mul_add(a: __m512i, b: __m512i, c: __m512i) -> __m512i =
            cast(_mm512_fmadd_ps(cast(a), cast(b), cast(c)));
        dot(sums: __m512i, codes: &[__m512i], inputs: &[__m512i], _bits: usize) -> __m512i = {
            let mut sums = sums;
            for at in 0..codes.len() {
                sums = _mm512_dpbusd_epi32(sums, codes[at], inputs[at]);
            }
            sums
        };
        prefetch(place: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(place.cast());
    }
}
