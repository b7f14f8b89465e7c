package treefs

import (
	"errors"
	"fmt"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// ErrTooLarge marks every refusal under Limits.
var ErrTooLarge = errors.New("over the limit")

// Limits bounds what one revision of a source may hold.
type Limits struct {
	// File is the size of a file that is read. A larger one may lie unread.
	File int64
	// Total is the size of a download, and of all its files once unpacked.
	Total int64
	// Count is the number of files and directories.
	Count int
}

// DefaultLimits are well above what a repository of manifests needs.
var DefaultLimits = Limits{File: 64 << 20, Total: 1 << 30, Count: 250_000}

// CheckFile refuses a file of more than File bytes.
func (l Limits) CheckFile(size int64) error {
	if size <= l.File {
		return nil
	}
	return problem.Hint(fmt.Errorf("its size is %w of %s for one file", ErrTooLarge, bytesText(l.File)),
		"split the file, or list it in .evenkeelignore")
}

// CheckTotal refuses a source of more than Total bytes.
func (l Limits) CheckTotal(size int64) error {
	if size <= l.Total {
		return nil
	}
	return problem.Hint(fmt.Errorf("the repository's size is %w of %s", ErrTooLarge, bytesText(l.Total)), smallerHint)
}

// CheckCount refuses a source of more than Count entries.
func (l Limits) CheckCount(n int) error {
	if n <= l.Count {
		return nil
	}
	return problem.Hint(fmt.Errorf("the number of files and directories is %w of %d", ErrTooLarge, l.Count), smallerHint)
}

const smallerHint = "keep the manifests in a smaller repository, or on a branch of their own"

func bytesText(n int64) string {
	unit := 0
	units := []string{"bytes", "KiB", "MiB", "GiB"}
	for ; n >= 1024 && n%1024 == 0 && unit < len(units)-1; unit++ {
		n /= 1024
	}
	return fmt.Sprintf("%d %s", n, units[unit])
}
