package telemetry

import (
	"runtime"
	"strings"
	"testing"
)

func TestAListOfTinyJSONValuesIsRefusedInLittleMemory(t *testing.T) {
	list := "[" + strings.Repeat("{},", maxMessage/3-100) + "{}]"
	for _, rows := range []string{list, `[{"keys":` + list + `}]`} {
		data := []byte(`{"encoding_path":"` + PathIPv4 + `","data_json":` + rows + `}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		m, err := decode(data)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 8*maxMessage || err == nil && m.badRows == 0 {
			t.Errorf("%.20s: allocated %d MiB, error %v", rows, spent>>20, err)
		}
	}
}
