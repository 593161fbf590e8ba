//! One part of an office document, through the check for an unconfined LibreOffice. The first line is its name.
#![no_main]

use ackq_fuzz::plant;
use ackq_print::Parsers;

const SEEDS: [&[u8]; 11] = [
    br#"word/document.xml
<?xml version="1.0" encoding="UTF-8"?><w:document xmlns:w="w" xmlns:r="r"><w:p><w:fldSimple w:instr="PAGE \* MERGEFORMAT"/><w:fldChar w:fldCharType="begin"/><w:instrText>HYPERLINK &quot;a&quot;</w:instrText><w:fldChar w:fldCharType="end"/><w:object><imagedata r:id="a"/><OLEObject r:id="b"/></w:object><w:t><![CDATA[a]]>&#233;</w:t></w:p></w:document>"#,
    br#"word/_rels/document.xml.rels
<Relationships><Relationship Id="a" Type="x/image" Target="../media/a.png"/><Relationship Id="b" Type="x/hyperlink" Target="http://h/" TargetMode="External"/></Relationships>"#,
    br#"xl/worksheets/sheet1.xml
<worksheet><c><f>IF(SUM('a b'!A1:B2,T[[#All],[x]])&gt;1.5E+3,"a""b",_xlfn.CONCAT({1;2}))</f></c></worksheet>"#,
    br#"xl/drawings/vmldrawing1.vml
<xml><shape id="s1"><![if gte mso 9]><imagedata relid="a"/><![endif]><div>a<br>b</div></shape></xml>"#,
    br#"content.xml
<office:document-content xmlns:office="o"><table:table-cell table:formula="of:=SUM([$'a'.A1:.B2];1)"/><draw:frame><draw:object xlink:href="./Object 1"/><draw:image xlink:href="Pictures/a.png"><office:binary-data>R0lGODlh</office:binary-data></draw:image></draw:frame></office:document-content>"#,
    br##"ppt/media/a.svg
<svg xmlns="s"><style>a{fill:url(#b)}</style><use href="#a"/><image href="data:image/gif;base64,R0lGODlh"/></svg>"##,
    b"mimetype\napplication/vnd.oasis.opendocument.text",
    b"word/a.xml\n\xff\xfe<\0a\0/\0>\0",
    b"word/media/a.emf\n\x01\0\0\0\x58\0\0\0................................ EMF\x46\0\0\0\x2c\0\0\0\x20\0\0\0EMF+\x08\x40\0\x05\x1c\0\0\0\x10\0\0\0\x02\x10\xc0\xdb\x01\0\0\0\0\0\0\0\0\0\0\0",
    b"word/media/a.wmf\n\xd7\xcd\xc6\x9a\0\0WMFC",
    b"word/fonts/a.ttf\n\0\x01\0\0\0\x01\0\x10\0\0\0\0glyf",
];

libfuzzer_sys::fuzz_target!(init: plant("office", SEEDS), |input: &[u8]| {
    let mut pieces = input.splitn(2, |byte| *byte == b'\n');
    if let (Some(Ok(name)), Some(bytes)) = (pieces.next().map(str::from_utf8), pieces.next()) {
        Parsers::office_part(&name.to_lowercase(), bytes);
    }
});
