package datafile

import (
	"math/big"
	"testing"
	"unicode"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestWideDecimalsTakeTheFewestBytes(t *testing.T) {
	for precision := 19; precision <= 38; precision++ {
		greatest := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil)
		bits := greatest.Sub(greatest, big.NewInt(1)).BitLen() + 1
		_, physical, length := primitive(iceberg.DecimalTypeOf(precision, 2))
		require.Equal(t, parquet.Types.FixedLenByteArray, physical)
		require.Equal(t, (bits+7)/8, length, "precision %d", precision)
	}
}

func TestNamesAreEscapedAsInJava(t *testing.T) {
	for name, want := range map[string]string{"id": "id", "1st": "_1st", "a b": "a_x20b", "a.b": "a_x2Eb", "订单": "订单"} {
		require.Equal(t, want, AvroName(name, unicode.IsLetter))
	}
}

func TestCutUpperBoundsStayAbove(t *testing.T) {
	require.Equal(t, "ac", string(raiseText([]byte("abc"), 2)))
	require.Equal(t, "ab", string(raiseText([]byte("ab"), 2)))
	require.Equal(t, "b", string(raiseText([]byte("a\U0010FFFFz"), 2)))
	require.Nil(t, raiseText([]byte("\U0010FFFFz"), 1))
	require.Equal(t, []byte{2}, raiseBytes([]byte{1, 255, 7}, 2))
	require.Nil(t, raiseBytes([]byte{255, 255, 7}, 2))
}
