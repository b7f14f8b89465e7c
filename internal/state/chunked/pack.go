package chunked

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"sync"
)

// writers has the idle gzip writers of each level. To make one takes a megabyte, far more than most data has.
var writers [gzip.BestCompression - gzip.HuffmanOnly + 1]sync.Pool

func (l Layout) pack(data []byte) (_ []byte, err error) {
	idle := &writers[l.Compression-gzip.HuffmanOnly]
	w, ok := idle.Get().(*gzip.Writer)
	if !ok {
		if w, err = gzip.NewWriterLevel(nil, l.Compression); err != nil {
			return nil, err
		}
	}
	defer idle.Put(w)
	var packed bytes.Buffer
	w.Reset(&packed)
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

func (l Layout) unpack(packed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	if l.MaxSize == 0 {
		return io.ReadAll(r)
	}
	data, err := io.ReadAll(io.LimitReader(r, l.MaxSize+1))
	if int64(len(data)) > l.MaxSize {
		return nil, fmt.Errorf("it unpacks to more than %d bytes", l.MaxSize)
	}
	return data, err
}
