package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxBatchBytes is the maximum decompressed size of one batch.
const MaxBatchBytes = 128 << 20

// initialBufferBytes is enough for most batches, and for a whole lz4 block, so that the lz4 reader does not copy.
const initialBufferBytes = 5 << 20

// These texts are stored in rows, so they must not change or include the error texts of the codec libraries.
var (
	errTooLarge = fmt.Errorf("its batch decompresses to more than %d MiB", MaxBatchBytes>>20)
	errCodec    = errors.New("its batch cannot be decompressed")
)

// xerialMagic starts the framing that Java clients put around snappy blocks.
var xerialMagic = []byte("\x82SNAPPY\x00")

// A decompressor reuses its output buffer and its codecs' state.
type decompressor struct {
	out    []byte
	source bytes.Reader
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

// release drops the input, and an output buffer that is too large to pool.
func (d *decompressor) release() {
	d.source.Reset(nil)
	if cap(d.out) > 8<<20 {
		d.out = nil
	}
}

func (d *decompressor) decompress(codec byte, data []byte) (_ []byte, err error) {
	d.out = d.out[:0]
	d.source.Reset(data)
	switch codec {
	case 0:
		return data, nil
	case 1:
		err = d.gzip.Reset(&d.source)
		if err == nil {
			err = d.readAll(&d.gzip)
		}
	case 2:
		err = d.decodeSnappy(data)
	case 3:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(&d.source)
		err = d.readAll(d.lz4)
	case 4:
		err = d.decodeZstd(data)
	default:
		err = errCodec
	}
	if err != nil && !errors.Is(err, errTooLarge) {
		err = errCodec
	}
	return d.out, err
}

func (d *decompressor) readAll(r io.Reader) error {
	d.out = slices.Grow(d.out, initialBufferBytes)
	for {
		if len(d.out) == cap(d.out) {
			d.out = slices.Grow(d.out, min(len(d.out), MaxBatchBytes+1-len(d.out)))
		}
		n, err := r.Read(d.out[len(d.out):cap(d.out)])
		d.out = d.out[:len(d.out)+n]
		switch {
		case len(d.out) > MaxBatchBytes:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (d *decompressor) decodeZstd(data []byte) (err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBatchBytes), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return err
		}
	}
	// DecodeAll is faster than streaming, but would copy a growing buffer for every frame, so its capacity is limited.
	d.out = slices.Grow(d.out, initialBufferBytes)
	if out, err := d.zstd.DecodeAll(data, d.out[:0:initialBufferBytes]); err == nil {
		d.out = out
		return nil
	}
	err = d.zstd.Reset(&d.source)
	if err == nil {
		err = d.readAll(d.zstd)
	}
	d.zstd = nil // its window may be large
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return errTooLarge
	}
	return err
}

func (d *decompressor) decodeSnappy(data []byte) error {
	const xerialHeaderLen = 16
	if len(data) < xerialHeaderLen || !bytes.HasPrefix(data, xerialMagic) {
		return d.decodeSnappyBlock(data)
	}
	for data = data[xerialHeaderLen:]; len(data) > 0; {
		if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
			return errCodec
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		if err := d.decodeSnappyBlock(data[4:end]); err != nil {
			return err
		}
		data = data[end:]
	}
	return nil
}

func (d *decompressor) decodeSnappyBlock(block []byte) error {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return err
	}
	pos := len(d.out)
	if pos+size > MaxBatchBytes {
		return errTooLarge
	}
	d.out = slices.Grow(d.out, size)[:pos+size]
	_, err = s2.Decode(d.out[pos:], block)
	return err
}

// Errors of [DecompressValue]. The texts are stored in rows.
var (
	ErrValueTooLarge = fmt.Errorf("it decompresses to more than %d MiB", MaxBatchBytes>>20)
	ErrValueCorrupt  = errors.New("it starts as gzip or zstd does, but cannot be decompressed")
)

// GetValueCodec returns Kafka's id of the codec whose magic bytes start value, if that is gzip or zstd, and otherwise 0.
func GetValueCodec(value []byte) byte {
	switch {
	case len(value) < 4:
	case value[0] == 0x1f && value[1] == 0x8b && value[2] == 8:
		return 1
	case string(value[:4]) == "\x28\xb5\x2f\xfd":
		return 4
	}
	return 0
}

// DecompressValue appends the content of a value that its producer compressed with codec to b.
func DecompressValue(b []byte, codec byte, value []byte) ([]byte, error) {
	d := batchDecoderPool.Get().(*batchDecoder)
	defer batchDecoderPool.Put(d)
	defer d.release()
	content, err := d.decompress(codec, value)
	switch {
	case err == nil:
		return append(b, content...), nil
	case errors.Is(err, errTooLarge):
		return b, ErrValueTooLarge
	default:
		return b, ErrValueCorrupt
	}
}
