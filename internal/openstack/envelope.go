package openstack

import (
	"reflect"
	"sync"
)

// envelope is an answer that holds its value under some key, and links under that key and "_links".
type envelope[T any] struct {
	Value *T
	Links []pageLink
}

type pageLink struct{ Rel, Href string }

// taggedTypes holds a reflect.Type for each envelopeKey.
var taggedTypes sync.Map

type envelopeKey[T any] string

// under returns e as a pointer to a struct whose JSON names are those for key. That decodes
// in one go; by way of a map of raw members, megabytes would be scanned twice as often.
func (e *envelope[T]) under(key string) any {
	tagged, known := taggedTypes.Load(envelopeKey[T](key))
	if !known {
		tagged = reflect.PointerTo(reflect.StructOf([]reflect.StructField{
			{Name: "Value", Type: reflect.TypeOf(e.Value), Tag: reflect.StructTag(`json:"` + key + `"`)},
			{Name: "Links", Type: reflect.TypeOf(e.Links), Tag: reflect.StructTag(`json:"` + key + `_links"`)},
		}))
		taggedTypes.Store(envelopeKey[T](key), tagged)
	}
	return reflect.ValueOf(e).Convert(tagged.(reflect.Type)).Interface()
}
