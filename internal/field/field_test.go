package field

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// everyType is written out byte by byte, so that it checks the table of sizes.
var everyType = []string{
	"t\x01", "b\xff", "B\xff", "s\xff\xfe", "u\xff\xfe", "I\xff\xff\xff\xfd", "i\xff\xff\xff\xfd",
	"l\xff\xff\xff\xff\xff\xff\xff\xfc", "L\x00\x00\x00\x00\x00\x00\x00\x05",
	"f\x3f\xc0\x00\x00", "d\x3f\xf8\x00\x00\x00\x00\x00\x00", "D\x02\x00\x00\x00\x07", "T\x00\x00\x00\x00\x00\x00\x00\x09", "V",
	"S\x00\x00\x00\x02hi", "x\x00\x00\x00\x01z", "A\x00\x00\x00\x01V", "F\x00\x00\x00\x03\x01kV",
}

func TestEveryTypeIsReadWholeOrNotAtAll(t *testing.T) {
	want := []string{
		"true", "-1", "255", "-2", "65534", "-3", "4294967293", "-4", "5",
		"1.5", "1.5", "decimal(0200000007)", "timestamp(0000000000000009)", "void()",
		"hi", "z", "array(56)", "table(016b56)",
	}
	for i, encoded := range everyType {
		table := Table("\x01k" + encoded)
		if err, got := table.Validate(), table.Get("k").String(); err != nil || got != want[i] {
			t.Errorf("%q: got %s and error %v, want %s", encoded, got, err, want[i])
		}
		for size := 1; size < len(table); size++ {
			if cut := table[:size]; cut.Validate() == nil || cut.Get("k").Present() {
				t.Errorf("%q was accepted", cut)
			}
		}
	}
}

func TestTableEditsMatchGoMap(t *testing.T) {
	names := rapid.SampledFrom([]string{"", "a", "b", "ab"})
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		want := map[string]int64{}
		t.Repeat(map[string]func(*rapid.T){
			"with": func(t *rapid.T) {
				name, n := names.Draw(t, "name"), rapid.Int64().Draw(t, "n")
				table, want[name] = table.With(name, Int(n)), n
			},
			"without": func(t *rapid.T) {
				name := names.Draw(t, "name")
				table = table.Without(name)
				delete(want, name)
			},
			"": func(t *rapid.T) {
				got, fields := map[string]int64{}, 0
				for name := range table.All() {
					got[string(name)], _ = table.Get(string(name)).Int()
					fields++
				}
				if err := table.Validate(); err != nil || fields != len(want) || !maps.Equal(got, want) {
					t.Fatalf("got %v in %d fields and error %v, want %v", got, fields, err, want)
				}
			},
		})
	})
}

func TestEqualIgnoresWidthButNotKind(t *testing.T) {
	classes := [][]Value{
		{Int(1), {'b', []byte{1}}, {'u', []byte{0, 1}}},
		{Int(-1), {'s', []byte{0xff, 0xff}}},
		{Int(math.MaxUint8), {'B', []byte{0xff}}},
		{{'f', []byte("\x3f\x80\x00\x00")}, {'d', []byte("\x3f\xf0\x00\x00\x00\x00\x00\x00")}},
		{String("1"), {TypeBytes, []byte("1")}},
		{Bool(true)}, {Bool(false)}, {Timestamp(1)}, {{}},
	}
	for i, class := range classes {
		for j, other := range classes {
			if v, w := class[0], other[len(other)-1]; v.Equal(w) != (i == j) || w.Equal(v) != (i == j) {
				t.Errorf("%s %s equal to %s %s: want %v", v.Type, v, w.Type, w, i == j)
			}
		}
	}
}

// nested returns tables and arrays by turns, depth in all.
func nested(depth int) Table {
	v := Bool(true)
	for level := 1; level < depth; level++ {
		if level%2 == 0 {
			v = Table{}.Append("k", v).Value()
		} else {
			v = Array{}.Append(v).Value()
		}
	}
	return Table{}.Append("k", v)
}

func TestNestingIsBounded(t *testing.T) {
	if err := nested(MaxDepth).Validate(); err != nil {
		t.Error(err)
	}
	if nested(MaxDepth+1).Validate() == nil {
		t.Error("a table beyond MaxDepth was accepted")
	}
}

// rebuild encodes v afresh from what its iterators yield.
func rebuild(v Value) Value {
	var table Table
	var array Array
	for name, item := range v.Table().All() {
		table = table.Append(string(name), rebuild(item))
	}
	for item := range v.Array().All() {
		array = array.Append(rebuild(item))
	}
	if v.Type == TypeTable || v.Type == TypeArray {
		return Value{v.Type, slices.Concat([]byte(table), []byte(array))}
	}
	_ = v.String() // runs every accessor, none of which may panic
	return v
}

// FuzzTable checks that a table is valid exactly when its iterators reach every byte.
func FuzzTable(f *testing.F) {
	for _, encoded := range everyType {
		f.Add([]byte("\x01k" + encoded))
	}
	f.Add([]byte(nested(5)))
	f.Add([]byte("\x01kA\x00\x00\x00\x01?"))
	f.Add([]byte("\x01kS\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		err, whole := Table(b).Validate(), bytes.Equal(rebuild(Table(b).Value()).Data, b)
		mayBeTooDeep := len(b) >= 5*MaxDepth // a level takes a type and a length
		if err == nil && !whole || err != nil && whole && !mayBeTooDeep {
			t.Fatalf("Validate says %v, but iterated whole: %v", err, whole)
		}
	})
}
