package files

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/podberth/podberth/internal/snapshot/archive"
)

// sniffLength is enough to tell any format by its beginning.
const sniffLength = 1024

func (r *reader) readPath(name string, stdin io.Reader) error {
	if name == Stdin {
		return r.readStdin(stdin)
	}
	opened, err := os.Open(name)
	if err != nil {
		return describe(name, err)
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return describe(name, err)
	}
	in := r.newInput(filepath.ToSlash(name))
	if info.IsDir() {
		return r.readFolder(in, os.DirFS(name), ".")
	}
	if err := r.readStored(in, in.name, opened); err != nil {
		return r.survive(in.newFile(in.name), err)
	}
	return nil
}

// readStdin reads through a pipe of its own, so that an interrupt ends a wait for input.
func (r *reader) readStdin(stdin io.Reader) error {
	received, sent := io.Pipe()
	defer received.Close()
	defer context.AfterFunc(r.ctx, func() { sent.CloseWithError(r.ctx.Err()) })()
	go func() {
		_, err := io.Copy(sent, stdin)
		sent.CloseWithError(err)
	}()
	in := r.newInput("standard input")
	return r.readStored(in, in.name, received)
}

// describe words an error of reading or unpacking a file.
func describe(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the archive is cut off; copy or save it again", name)
	case errors.Is(err, zip.ErrFormat):
		return fmt.Errorf("%s: the zip file is cut off or damaged; copy it again", name)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// readFolder reads files before folders, so that a dump's pods are known by the time that their logs come.
func (r *reader) readFolder(in *input, fsys fs.FS, folder string) error {
	entries, err := fs.ReadDir(fsys, folder)
	if err != nil {
		return describe(path.Join(in.name, folder), err)
	}
	var folders []string
	for _, entry := range entries {
		inner := path.Join(folder, entry.Name())
		if entry.IsDir() && entry.Name() != ".git" {
			folders = append(folders, inner)
		} else if err := r.readEntry(in, fsys, inner); err != nil {
			return err
		}
	}
	for _, inner := range folders {
		if err := r.readFolder(in, fsys, inner); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readEntry(in *input, fsys fs.FS, inner string) error {
	name := path.Join(in.name, inner)
	// Opening a pipe would block, and following a link to a folder could go round in circles.
	if info, err := fs.Stat(fsys, inner); err != nil || !info.Mode().IsRegular() {
		in.newFile(name).problem = notRegular
		return r.countFile(name)
	}
	opened, err := fsys.Open(inner)
	if err != nil {
		return r.survive(in.newFile(name), describe(name, err))
	}
	defer opened.Close()
	if err := r.readStored(in, name, opened); err != nil {
		return r.survive(in.newFile(name), err)
	}
	return nil
}

// readStored reads a file as it lies on the disk or comes down a pipe.
func (r *reader) readStored(in *input, name string, source io.Reader) error {
	r.budget.stored, r.budget.unpacked = 0, 0
	if opened, ok := source.(*os.File); ok {
		if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
			head := make([]byte, sniffLength)
			if n, _ := opened.ReadAt(head, 0); packingOf(head[:n]) == zipType {
				r.budget.stored = info.Size()
				return r.readZip(in, name, opened, info.Size(), 0)
			}
			if name == in.name && info.Size() > r.limits.text {
				return describe(name, r.countText(info.Size()))
			}
		}
	}
	return r.readStream(in, name, meter{source, r.countStored}, 0)
}

const gzipType, zipType, tarType, bzip2Type = "application/x-gzip", "application/zip", "tar", "bzip2"

// packingOf returns the type of a file from its beginning. net/http does not know tar and bzip2, so their own
// readers are asked whether they accept it.
func packingOf(head []byte) string {
	accepts := func(_ any, err error) bool {
		return err == nil || len(head) == sniffLength && errors.Is(err, io.ErrUnexpectedEOF)
	}
	switch {
	case accepts(tar.NewReader(bytes.NewReader(head)).Next()):
		return tarType
	case accepts(bzip2.NewReader(bytes.NewReader(head)).Read(make([]byte, 1))):
		return bzip2Type
	}
	return http.DetectContentType(head)
}

// readStream unpacks whatever a stream is packed in. Its depth is the number of layers around it.
func (r *reader) readStream(in *input, name string, source io.Reader, depth int) error {
	if err := r.countFile(name); err != nil {
		return err
	}
	if depth > 2*r.limits.nesting+1 { // A .tar.gz is two layers.
		return fmt.Errorf("%s: archives nest more than %d deep, which is the limit; unpack it yourself", name, r.limits.nesting)
	}
	stream := bufio.NewReaderSize(source, 64<<10)
	head, err := stream.Peek(sniffLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return describe(name, err)
	}
	switch packingOf(head) {
	case gzipType:
		unpacked, err := gzip.NewReader(stream)
		if err != nil {
			return describe(name, err)
		}
		return r.readStream(in, name, meter{unpacked, r.countUnpacked}, depth+1)
	case bzip2Type:
		return r.readStream(in, name, meter{bzip2.NewReader(stream), r.countUnpacked}, depth+1)
	case zipType:
		return r.holdZip(in, name, stream, depth)
	case tarType:
		return r.readTar(in, name, stream, depth)
	}
	f := in.newFile(name)
	return r.survive(f, r.readText(f, meter{stream, r.countText}))
}

// survive lets a broken file cost only itself. It returns the error only if the whole read must end.
func (r *reader) survive(f *file, err error) error {
	b, limits := r.budget, r.limits
	if err == nil || r.ctx.Err() != nil || b.text > limits.text || b.files > limits.files ||
		b.objects > limits.objects || r.isBomb() {
		return err
	}
	r.lose(f, err)
	return nil
}

func (r *reader) readText(f *file, source io.Reader) error {
	decoded := transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	in := newWindow(decoded, int(r.limits.value), 1)
	switch head := in.peek(sniffLength); {
	case in.err != nil:
		return describe(f.name, in.err)
	case len(head) == 0:
		f.problem = isEmpty
	case !isText(head):
		f.problem = notText
	case archive.Begins(head):
		// An archive is streamed, since it may be larger than the limit for one value.
		return r.readArchive(f, io.MultiReader(bytes.NewReader(in.unread()), decoded))
	default:
		return (&scanner{reader: r, file: f, in: in}).run()
	}
	return nil
}

// isText allows the zeros that a crash leaves in a log. A binary file has them from its first few bytes on.
func isText(head []byte) bool {
	const textBeforeZero = 64
	before, _, hasZero := bytes.Cut(head, []byte{0})
	return !hasZero || len(before) >= textBeforeZero && utf8.Valid(before)
}

func (r *reader) readArchive(f *file, source io.Reader) error {
	saved, err := archive.Decode(source)
	if err != nil {
		return describe(f.name, err)
	}
	r.archives = append(r.archives, saved)
	f.markUseful()
	return nil
}

func (r *reader) readTar(in *input, name string, source io.Reader, depth int) error {
	for entries := tar.NewReader(source); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return describe(name, err)
		}
		inner := path.Join(name, path.Clean("/"+header.Name))
		switch header.Typeflag {
		case tar.TypeDir, tar.TypeXGlobalHeader:
		case tar.TypeReg:
			if err := r.readStream(in, inner, entries, depth+1); err != nil {
				return err
			}
		default:
			in.newFile(inner).problem = notRegular
		}
	}
	// A compressor's checksum comes after the last entry.
	if _, err := io.Copy(io.Discard, source); err != nil {
		return describe(name, err)
	}
	return nil
}

// holdZip reads a zip file into memory, since its index is at its end.
func (r *reader) holdZip(in *input, name string, source io.Reader, depth int) error {
	content, err := io.ReadAll(io.LimitReader(source, r.limits.held+1))
	if err != nil {
		return describe(name, err)
	}
	if int64(len(content)) > r.limits.held {
		return fmt.Errorf("%s: a zip file in a pipe or an archive is limited to %s; pass it as a file", name,
			size(r.limits.held))
	}
	return r.readZip(in, name, bytes.NewReader(content), int64(len(content)), depth)
}

func (r *reader) readZip(in *input, name string, source io.ReaderAt, length int64, depth int) error {
	entries, err := zip.NewReader(source, length)
	if err != nil {
		return describe(name, err)
	}
	for _, entry := range entries.File {
		if entry.FileInfo().IsDir() {
			continue
		}
		if err := r.readZipEntry(in, path.Join(name, path.Clean("/"+strings.ReplaceAll(entry.Name, `\`, "/"))), entry, depth+2); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readZipEntry(in *input, name string, entry *zip.File, depth int) error {
	const encrypted = 1
	if entry.Flags&encrypted != 0 {
		in.newFile(name).problem = "it is encrypted; unpack it first"
		return r.countFile(name)
	}
	opened, err := entry.Open()
	if err != nil {
		return describe(name, err)
	}
	defer opened.Close()
	return r.readStream(in, name, meter{opened, r.countUnpacked}, depth)
}
