//! An image as a PDF, at its own size and without loss.

mod density;
mod samples;
mod tiff;

use std::fmt::Display;
use std::io::Cursor;
use std::sync::Arc;

use density::Density;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use krilla::geom::Transform;
use krilla::image::Image;
use samples::{Alpha, Samples};

use super::Layout;
use super::layout::{Placement, Size};
use super::pdf::Pdf;
use crate::fault::{Fault, Result};
use crate::job::Scaling;

const MEGAPIXELS_MAX: u64 = 120;
/// What carriers draw their labels for.
const ASSUMED_DPI: f64 = 200.0;
/// Shapes and resolutions that differ by less are meant to be the same.
const TOLERANCE: f64 = 0.02;

struct Picture {
    image: Image,
    density: Density,
    orientation: Orientation,
}

pub(super) fn to_pdf(bytes: Vec<u8>, layout: &Layout) -> Result<Vec<u8>> {
    let mut pdf = Pdf::default();
    match image::guess_format(&bytes) {
        // The guess knows no BigTIFF.
        _ if bytes.starts_with(b"II") || bytes.starts_with(b"MM") => {
            tiff::each_page(bytes, |picture| picture.draw(&mut pdf, layout))?;
        }
        format => Picture::read(Arc::new(bytes), format.map_err(damaged)?)?.draw(&mut pdf, layout)?,
    }
    pdf.finish()
}

fn damaged(why: impl Display) -> Fault {
    Fault::Permanent(format!("the image is damaged, or of a kind that cannot be read: {why}"))
}

/// Gives the number of pixels.
fn check_size((width, height): (u32, u32)) -> Result<u64> {
    match u64::from(width) * u64::from(height) {
        0 => Err(damaged("it has no pixels")),
        pixels if pixels <= MEGAPIXELS_MAX * 1_000_000 => Ok(pixels),
        _ => Err(Fault::Permanent(format!(
            "an image may have at most {MEGAPIXELS_MAX} million pixels, and this one has {width} × {height}"
        ))),
    }
}

/// Whether the end marker follows the picture's data. A decoder would fill in the rest with grey.
fn is_whole_jpeg(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match bytes {
            [0xff, 0xda, data @ ..] => return data.windows(2).any(|marker| marker == b"\xff\xd9"),
            // A segment may hold a thumbnail, with markers of its own.
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => {
                bytes.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, rest @ ..] => rest,
            [] => return false,
        };
    }
}

impl Picture {
    /// Of an animation, the first frame.
    fn read(bytes: Arc<Vec<u8>>, format: ImageFormat) -> Result<Self> {
        let reader = ImageReader::with_format(Cursor::new(bytes.as_slice()), format);
        let mut decoder = reader.into_decoder().map_err(damaged)?;
        check_size(decoder.dimensions())?;
        let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
        let exif = exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif);
        let image = match format {
            ImageFormat::Jpeg if !is_whole_jpeg(&bytes) => return Err(damaged("its end is missing")),
            ImageFormat::Jpeg => Image::from_jpeg(bytes.clone().into(), false).map_err(damaged)?,
            _ => {
                let profile = decoder.icc_profile().ok().flatten();
                let image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
                let (size, color) = ((image.width(), image.height()), image.color());
                let alpha = if color.has_alpha() { Alpha::Straight } else { Alpha::None };
                let data =
                    samples::narrowed(image.into_bytes(), color.bytes_per_pixel() > color.channel_count());
                Samples { size, colors: if color.has_color() { 3 } else { 1 }, data, profile }
                    .into_image(alpha)?
            }
        };
        let orientation = Orientation::from_exif_chunk(exif).unwrap_or(Orientation::NoTransforms);
        Ok(Self { image, density: Density::of(&bytes, format, exif), orientation })
    }

    fn draw(self, pdf: &mut Pdf, layout: &Layout) -> Result<()> {
        // From the stored picture to the upright one, where both are a square of size 1.
        let [a, b, c, d, e, f] = match self.orientation {
            Orientation::NoTransforms => [1.0, 0.0, 0.0, 1.0, 0.0, 0.0],
            Orientation::FlipHorizontal => [-1.0, 0.0, 0.0, 1.0, 1.0, 0.0],
            Orientation::Rotate180 => [-1.0, 0.0, 0.0, -1.0, 1.0, 1.0],
            Orientation::FlipVertical => [1.0, 0.0, 0.0, -1.0, 0.0, 1.0],
            Orientation::Rotate90FlipH => [0.0, 1.0, 1.0, 0.0, 0.0, 0.0],
            Orientation::Rotate90 => [0.0, 1.0, -1.0, 0.0, 1.0, 0.0],
            Orientation::Rotate270FlipH => [0.0, -1.0, -1.0, 0.0, 1.0, 1.0],
            Orientation::Rotate270 => [0.0, -1.0, 1.0, 0.0, 0.0, 1.0],
        };
        let upright = |size: Size| if a == 0.0 { size.turned() } else { size };
        let pixels = Size { width: self.image.size().0.into(), height: self.image.size().1.into() };
        let dpi = self.density.dpi.unwrap_or(ASSUMED_DPI);
        let natural = Size { width: pixels.width / dpi, height: pixels.height / (dpi * self.density.aspect) };
        let (size, placement) = place(upright(pixels), upright(scaled(natural, 72.0)), self.density, layout);
        let [sx, ky, kx, sy, tx, ty] = placement.transform.map(|number| number as f32);
        let (width, height) = (size.width as f32, size.height as f32);
        pdf.page(placement.page, |surface| {
            surface.push_transform(&Transform::from_row(sx, ky, kx, sy, tx, ty));
            surface.push_transform(&Transform::from_row(
                a * width,
                b * height,
                c * width,
                d * height,
                e * width,
                f * height,
            ));
            surface.draw_image(self.image, krilla::geom::Size::from_wh(1.0, 1.0).expect("it is positive"));
            surface.pop();
            surface.pop();
        })
    }
}

fn scaled(size: Size, factor: f64) -> Size {
    Size { width: size.width * factor, height: size.height * factor }
}

/// The size that the upright picture is given, and its place.
fn place(pixels: Size, mut size: Size, density: Density, layout: &Layout) -> (Size, Placement) {
    let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < TOLERANCE;
    // A picture that states no size, and has the shape of the paper, was made for that paper.
    if density.dpi.is_none() && layout.scaling == Scaling::Auto {
        let ratios = |page: Size| (page.width / size.width, page.height / size.height);
        let mut ratios = [layout.page(), layout.page().turned()].map(ratios).into_iter();
        if let Some((across, down)) = ratios.find(|&(across, down)| is_near(across, down)) {
            size = scaled(size, across.min(down));
        }
    }
    let layout =
        &Layout { scaling: if layout.crops(size) { Scaling::Crop } else { layout.scaling }, ..*layout };
    let mut placement = layout.place(size);
    let Some(dot) = layout.dpi.map(|dpi| 72.0 / f64::from(dpi)) else { return (size, placement) };
    // Bars keep their widths only if each pixel is a whole number of the printer's dots.
    let [across, down] =
        [size.width / pixels.width, size.height / pixels.height].map(|pixel| pixel * placement.scale / dot);
    if layout.scaling != Scaling::None && is_near(across, across.round()) && is_near(down, down.round()) {
        let whole =
            Size { width: pixels.width * across.round() * dot, height: pixels.height * down.round() * dot };
        let scaling = if layout.scaling == Scaling::Crop { Scaling::Crop } else { Scaling::Auto };
        let placed = Layout { scaling, ..*layout }.place(whole);
        if placed.scale == 1.0 && (placed.transform[0] == 0.0) == (placement.transform[0] == 0.0) {
            (size, placement) = (whole, placed);
        }
    }
    placement.transform[4..].iter_mut().for_each(|offset| *offset = (*offset / dot).round() * dot);
    (size, placement)
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub(crate) fn image(bytes: &[u8]) {
        is_whole_jpeg(bytes);
        _ = image::guess_format(bytes).map(|format| Density::of(bytes, format, &[]));
        _ = tiff::each_page(bytes.to_vec(), |_| Ok(()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Paper;

    #[test]
    fn a_label_without_a_resolution_lands_on_whole_dots() {
        for (pixels, paper, dpi, dots) in [
            ((800.0, 1200.0), "4x6in", 203, [800.0, 1200.0, 6.0, 9.0]),
            ((400.0, 600.0), "4x6in", 203, [800.0, 1200.0, 6.0, 9.0]),
            ((812.0, 1218.0), "4x6in", 203, [812.0, 1218.0, 0.0, 0.0]),
            ((800.0, 1200.0), "4x6in", 300, [1200.0, 1800.0, 0.0, 0.0]),
            ((800.0, 1200.0), "8.5x11in", 600, [2400.0, 3600.0, 1350.0, 1500.0]),
        ] {
            let layout = Layout { dpi: Some(dpi), ..Paper::named(paper).unwrap().into() };
            let pixels = Size { width: pixels.0, height: pixels.1 };
            let (size, placed) = place(pixels, scaled(pixels, 72.0 / ASSUMED_DPI), Density::UNKNOWN, &layout);
            let found = [
                size.width * placed.scale,
                size.height * placed.scale,
                placed.transform[4],
                placed.transform[5],
            ];
            let found = found.map(|points| points * f64::from(dpi) / 72.0);
            assert!(found.iter().zip(dots).all(|(a, b)| (a - b).abs() < 1e-6), "{pixels:?}: {found:?}");
        }
    }

    #[test]
    fn a_thumbnail_does_not_hide_that_a_jpeg_is_cut_short() {
        let start = b"\xff\xd8\xff\xe1\x00\x06\xff\xda\xff\xd9\xff\xda\x00\x02data";
        assert!(!is_whole_jpeg(start));
        assert!(is_whole_jpeg(&[start, &b"\xff\xd9more"[..]].concat()));
    }
}
