package predict

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestFieldsOfANewerServerSurvive(t *testing.T) {
	account := func(future string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: object.Map{
			"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object.Map{"name": "a", "creationTimestamp": nil},
			"secrets": []any{object.Map{"name": "s", "future": future}},
		}}
	}
	for _, value := range []string{"old", "new"} {
		got, err := asStored(account("old"), account(value))
		if err != nil {
			t.Fatal(err)
		}
		if want := account(value); timeless(got) != timeless(want) {
			t.Errorf("got\n%swant\n%s", timeless(got), timeless(want))
		}
	}
}
