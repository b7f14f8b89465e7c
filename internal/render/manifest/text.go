package manifest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const byteOrderMark = "\uFEFF"

// ReadFile reads a regular file of at most MaxFileSize bytes, as it is. It
// refuses a Git LFS pointer, which only stands in for the content.
func ReadFile(fsys fs.FS, name string) ([]byte, error) { return ReadFileAs(fsys, name, name) }

// ReadFileAs is ReadFile for a file that errors must call by another name.
func ReadFileAs(fsys fs.FS, name, file string) ([]byte, error) {
	// Stat comes first because opening a named pipe blocks.
	info, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return nil, FileError(file, err)
	case info.IsDir():
		return nil, fmt.Errorf("%s: is a directory", file)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: is not a regular file", file)
	case info.Size() > MaxFileSize:
		return nil, tooLarge(file)
	}
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, FileError(file, err)
	}
	return data, checkContent(file, data)
}

// FileError words an error of a file system as "file: cause".
func FileError(file string, err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only an outermost one repeats the name.
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", file, err)
}

func tooLarge(file string) error {
	return fmt.Errorf("%s: %w", file, limitf("the file is larger than %d MiB", MaxFileSize>>20))
}

func checkContent(file string, data []byte) error {
	switch {
	case len(data) > MaxFileSize:
		return tooLarge(file)
	case bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/")):
		return problem.Hint(fmt.Errorf("%s: is a Git LFS pointer, not the file's content", file),
			"commit the file itself: evenkeel does not fetch from Git LFS")
	case bytes.HasPrefix(data, []byte("\x00GITCRYPT")):
		return problem.Hint(fmt.Errorf("%s: is %w with git-crypt", file, ErrEncrypted), encryptedHint)
	}
	return nil
}

// Text returns a file as UTF-8 with LF line ends and no byte order mark,
// however an editor saved it. Line numbers stay the same.
func Text(file string, data []byte) ([]byte, error) {
	if err := checkContent(file, data); err != nil {
		return nil, err
	}
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, notText(file, 0, "is UTF-16 that ends in half a character")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	// The last pair mends files that were joined with cat, marks and all.
	for _, pair := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n" + byteOrderMark, "\n"}} {
		if bytes.Contains(data, []byte(pair[0])) {
			data = bytes.ReplaceAll(data, []byte(pair[0]), []byte(pair[1]))
		}
	}
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(data[i:])
			if size == 1 {
				return nil, notText(file, lineAt(data, i), "is not valid UTF-8")
			}
			i += size - 1
		case c < ' ' && c != '\n' && c != '\t':
			return nil, notText(file, lineAt(data, i), fmt.Sprintf("holds the control character %U", c))
		}
	}
	return data, nil
}

// utf16Order tells UTF-16 by its mark, or by the zero half of a first ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func notText(file string, line int, cause string) error {
	return problem.Hint(at(file, line, errors.New(cause)), "save the file as UTF-8 text")
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
