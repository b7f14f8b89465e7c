package olm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

const kiln = "home/Deployment/kiln"

func TestRender(t *testing.T) {
	r := fixture{csv: "spec: {minKubeVersion: v1.25.0, version: not a version, icon: 3}"}.must(t)
	r.warns()
	wantList(t, r.ids(""),
		"home/ServiceAccount/kiln", "CustomResourceDefinition/pots.example.com", kiln,
		"ClusterRole/operator:home:kiln", "ClusterRole/operator:home:kiln:all-namespaces",
		"ClusterRole/operator:home:pots.example.com:admin", "ClusterRole/operator:home:pots.example.com:edit", "ClusterRole/operator:home:pots.example.com:view",
		"ClusterRoleBinding/operator:home:kiln", "ClusterRoleBinding/operator:home:kiln:all-namespaces",
		"home/Role/operator:home:kiln", "home/RoleBinding/operator:home:kiln")
	wantList(t, []string{r.Spec.Namespace, string(r.Spec.Format), r.MinKubeVersion, r.get(kiln).Origin.String()}, "home", "olm", "1.25.0", "op/manifests/csv.yaml:1")
	r.want(kiln, ".metadata.labels.tier", "operator")
	r.want(kiln, ".spec.revisionHistoryLimit", "1")
	r.want(kiln, podSpec+".volumes", "")
	r.want("ClusterRole/operator:home:kiln", ".rules[*].resources[*]", "nodes")
	r.want("ClusterRole/operator:home:kiln:all-namespaces", ".rules[*].resources[*]", "configmaps namespaces")
	r.want("ClusterRole/operator:home:pots.example.com:view", ".metadata.labels", `{"rbac.authorization.k8s.io/aggregate-to-view":"true"}`)
	r.want("ClusterRole/operator:home:pots.example.com:view", ".rules[*].verbs[*]", "get list watch get")
	r.want("home/RoleBinding/operator:home:kiln", ".subjects", `[{"kind":"ServiceAccount","name":"kiln","namespace":"home"}]`)
}

func TestInstallModes(t *testing.T) {
	const all = "OwnNamespace SingleNamespace MultiNamespace AllNamespaces"
	for _, test := range []struct{ supported, watch, targets, roles, err string }{
		{all, "", "", "home", ""},
		{all, "*", "", "home", ""},
		{"OwnNamespace SingleNamespace", "", "home", "home", ""},
		{all, "home", "home", "home", ""},
		{"SingleNamespace", "a", "a", "a home", ""},
		{"MultiNamespace", "b a b", "a,b", "a b home", ""},
		{all, "home a", "a,home", "a home", ""},
		{"AllNamespaces OwnNamespace", "a", "", "", "watching a needs install mode SingleNamespace, but it supports only AllNamespaces, OwnNamespace"},
		{"SingleNamespace", "home", "", "", "needs install mode OwnNamespace"},
		{"SingleNamespace", "", "", "", "--watch-namespace (watchNamespaces in evenkeel.yaml) to one other namespace"},
		{"MultiNamespace", "home a", "", "", "needs install mode OwnNamespace"},
		{"OwnNamespace", "*", "", "", "watching all namespaces needs install mode AllNamespaces"},
		{"SingleNamespace", "a b", "", "", "needs install mode MultiNamespace"},
		{"", "", "", "", "no install mode"},
		{all, "* a", "", "", "both all namespaces and named ones"},
		{all, "A_", "", "", `"A_" cannot name a namespace`},
	} {
		t.Run(test.supported+"/"+test.watch, func(t *testing.T) {
			modes := "{type: AllNamespaces, supported: false}"
			for _, mode := range strings.Fields(test.supported) {
				modes += ", {supported: true, type: " + mode + "}"
			}
			f := fixture{csv: "spec:\n  installModes: [" + modes + "]" + webhooks(""), watch: strings.Fields(test.watch)}
			if test.err != "" {
				_, err := f.render()
				wantError(t, err, test.err)
				return
			}
			r := f.must(t)
			r.want(kiln, podAnnotations, `{"olm.operatorNamespace":"home","olm.targetNamespaces":"`+test.targets+`"}`)
			r.want(validating, ".webhooks[0].namespaceSelector.matchExpressions[0].values[*]", strings.ReplaceAll(test.targets, ",", " "))
			var roles []string
			for _, o := range r.Objects {
				if o.ID().Is(object.RoleBinding) && o.GetName() == "operator:home:kiln" {
					roles = append(roles, o.GetNamespace())
					r.want(o.ID().String(), ".subjects[0].namespace", "home")
				}
			}
			wantList(t, roles, strings.Fields(test.roles)...)
			if promoted := r.ids(":all-namespaces"); (len(promoted) > 0) != (test.targets == "") {
				t.Errorf("cluster-wide copies of namespaced rights: %v", promoted)
			}
		})
	}
}

func TestNamespaceTemplate(t *testing.T) {
	const csv = `metadata: {annotations: {operatorframework.io/suggested-namespace-template: '{"metadata": {"name": "oven", "labels": {"hot": "yes"}}}'}}`
	fixture{csv: csv}.must(t).want("Namespace/oven", ".metadata.labels.hot", "yes")

	elsewhere := fixture{csv: csv, namespace: "shared"}.must(t)
	wantList(t, elsewhere.ids("Namespace/"))
	elsewhere.warns("are not put on shared")

	shipped := fixture{csv: csv, extra: []string{"{apiVersion: v1, kind: Namespace, metadata: {name: oven, labels: {hot: very}}}"}}.must(t)
	shipped.want("Namespace/oven", ".metadata.labels.hot", "very")

	broken := fixture{csv: "metadata: {annotations: {operatorframework.io/suggested-namespace-template: '{'}}"}.must(t)
	broken.get(kiln)
	broken.warns("is ignored")
}

func TestOnlyTheOperatorsSpecChangesObjects(t *testing.T) {
	before := fixture{csv: "spec:" + webhooks("")}.must(t)
	after := fixture{csv: `
metadata:
  name: community-kiln.v2.0.0
  annotations: {description: New words., alm-examples: "[]", createdAt: today, olm.skipRange: "<2"}
spec:
  version: 2.0.0` + webhooks("")}.must(t)
	if !reflect.DeepEqual(before.Objects, after.Objects) {
		t.Error("a new name, version and description changed the objects")
	}
	moreRights := fixture{csv: "spec:" + webhooks("") + strategy(`clusterPermissions: [{serviceAccountName: kiln, rules: [{apiGroups: [a], resources: [b], verbs: [get]}]}]`)}.must(t)
	wantList(t, moreRights.ids(""), before.ids("")...)
}

func TestInstallsInTwoNamespacesShareOnlyCRDs(t *testing.T) {
	f := fixture{csv: "spec:" + webhooks("", "type: MutatingAdmissionWebhook"), watch: []string{"shop"}}
	first := f.must(t).ids("")
	f.namespace = "away"
	shared := slices.DeleteFunc(f.must(t).ids(""), func(id string) bool { return !slices.Contains(first, id) })
	wantList(t, shared, "CustomResourceDefinition/pots.example.com")
}

func TestPodAnnotations(t *testing.T) {
	fixture{csv: `
metadata:
  annotations: {env: e, init: i, file: f, projected: p, own: csv, unread: u, openshift.io/required-scc: scc, olm.targetNamespaces: stale}
spec:` + pod(`{metadata: {annotations: {own: pod}}, spec: {
    initContainers: [{name: i, env: [{name: A, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['init']"}}}]}],
    containers: [{name: c, env: [
      {name: A, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['env']"}}},
      {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['own']"}}},
      {name: C, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}}]}],
    volumes: [
      {name: a, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: "metadata.annotations['file']"}}]}},
      {name: b, projected: {sources: [{downwardAPI: {items: [{path: a, fieldRef: {fieldPath: "metadata.annotations['projected']"}}]}}]}}]}}`),
	}.must(t).want(kiln, podAnnotations,
		`{"env":"e","file":"f","init":"i","olm.operatorNamespace":"home","olm.targetNamespaces":"","openshift.io/required-scc":"scc","own":"pod","projected":"p"}`)
}

func TestUnknownFieldsAreDroppedAsOLMDropsThem(t *testing.T) {
	r := fixture{csv: "spec:" + pod("{spec: {containers: [{name: c, imagePullPolicey: Always}]}}")}.must(t)
	r.want(kiln, podSpec+".containers[0].imagePullPolicey", "")
	r.warns("containers[0].imagePullPolicey")
}

func TestAccounts(t *testing.T) {
	const rule = "rules: [{apiGroups: [''], resources: [%s], verbs: [get]}]"
	r := fixture{
		csv: "spec:" + strategy(fmt.Sprintf(`
    permissions: [{serviceAccountName: shipped, `+rule+`}, {serviceAccountName: shipped, `+rule+`}, {`+rule+`}],
    clusterPermissions: [{serviceAccountName: idle, rules: []}],
    deployments: [
      {name: kiln, spec: {selector: {}, template: {spec: {containers: [{name: c}]}}}},
      {name: late, spec: {selector: {}, template: {spec: {serviceAccountName: theirs, containers: [{name: c}]}}}}]`, "pods", "secrets", "events")),
		extra: []string{"{apiVersion: v1, kind: ServiceAccount, metadata: {name: shipped}, imagePullSecrets: [{name: pull}]}"},
	}.must(t)
	wantList(t, r.ids("ServiceAccount/"), "home/ServiceAccount/idle", "home/ServiceAccount/shipped")
	wantList(t, r.ids("/Role/"), "home/Role/operator:home:default:kiln", "home/Role/operator:home:shipped")
	wantList(t, r.ids(":idle"))
	r.want("home/ServiceAccount/shipped", ".imagePullSecrets[0].name", "pull")
	r.want("home/Role/operator:home:shipped", ".rules[*].resources[*]", "pods secrets")
}

func TestShippedObjects(t *testing.T) {
	r := fixture{namespace: "here", extra: []string{
		configMap, configMap,
		"{apiVersion: v1, kind: Service, metadata: {name: metrics, namespace: placeholder}}",
		"{apiVersion: scheduling.k8s.io/v1beta1, kind: PriorityClass, metadata: {name: high, namespace: placeholder}}",
		"{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: none}, spec: {selector: {}}}",
		"{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: some}, spec: {selector: {matchLabels: {a: b}}}}",
		"{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}}",
		"{apiVersion: console.openshift.io/v1, kind: ConsolePlugin, metadata: {name: p, namespace: placeholder}}",
		"{apiVersion: example.com/v1, kind: Pot, metadata: {name: first}}",
		"{apiVersion: other.example.com/v1, kind: Lid, metadata: {name: l, namespace: x}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, subjects: [
			{kind: ServiceAccount, name: kiln, namespace: placeholder}, {kind: ServiceAccount, name: kiln, namespace: home},
			{kind: ServiceAccount, name: kiln, namespace: monitoring}, {kind: ServiceAccount, name: stranger, namespace: home}]}`,
	}}.must(t)
	for _, id := range []string{"here/ConfigMap/glaze", "here/Service/metrics", "here/Pot/first", "here/Lid/l"} {
		r.get(id)
	}
	r.want("PriorityClass/high", ".apiVersion", "scheduling.k8s.io/v1")
	r.want("here/PodDisruptionBudget/none", ".spec", "{}")
	r.want("here/PodDisruptionBudget/some", ".spec.selector.matchLabels.a", "b")
	r.want("ClusterRoleBinding/b", ".subjects[*].namespace", "here here monitoring home")
	var optional []string
	for _, o := range r.Objects {
		if o.Optional {
			optional = append(optional, o.ID().String())
		}
	}
	wantList(t, optional, "ConsolePlugin/p", "here/ServiceMonitor/m")
}

func TestNeeds(t *testing.T) {
	r := fixture{
		csv: `spec:
  nativeAPIs: [{group: route.openshift.io, version: v1, kind: Route}]
  customresourcedefinitions:
    owned: [{name: pots.example.com, version: v1, kind: Pot}, {name: lids.example.com, version: v1, kind: Lid}]
    required: [{name: clays.pit.example.com, version: v2, kind: Clay}]
  apiservicedefinitions:
    owned: [{group: heat.example.com, version: v1, kind: Flame, deploymentName: kiln}]
    required: [{group: gas.example.com, version: v1, kind: Pipe}, {group: heat.example.com, version: v1, kind: Flame}]`,
		dependencies: `dependencies:
- {type: olm.gvk, value: {group: wood.example.com, version: v1, kind: Log}}
- {type: olm.package, value: {packageName: chimney, version: ">=1.0.0"}}`,
	}.must(t)
	var needs []string
	for _, need := range r.get(kiln).Needs {
		if need.State == task.Served {
			needs = append(needs, need.Object.GroupKind().String()+" "+need.Version)
		} else {
			needs = append(needs, need.Object.String())
		}
	}
	wantList(t, needs,
		"CustomResourceDefinition/pots.example.com", "Pot.example.com v1",
		"CustomResourceDefinition/lids.example.com", "Lid.example.com v1",
		"CustomResourceDefinition/clays.pit.example.com", "Clay.pit.example.com v2",
		"APIService/v1.gas.example.com", "Pipe.gas.example.com v1",
		"Route.route.openshift.io v1", "Log.wood.example.com v1")
	r.warns("owns CustomResourceDefinition/lids.example.com, which the bundle lacks", "depends on package chimney >=1.0.0")
}

func TestRefusals(t *testing.T) {
	const deployment = "{name: %s, spec: {selector: {}, template: {spec: {containers: [{name: c}]}}}}"
	const conversion = "type: ConversionWebhook, conversionCRDs: [pots.example.com]"
	for want, f := range map[string]fixture{
		"op/manifests/csv.yaml:1: ClusterServiceVersion/kiln.v1.0.0: suggests no namespace to install into\npass -n": {csv: "metadata: {annotations: null}"},

		`spec.install.strategy is "image"`:        {csv: "spec: {install: {strategy: image}}"},
		`spec.minKubeVersion "new"`:               {csv: "spec: {minKubeVersion: new}"},
		"spec.install.spec.deployments.spec.repl": {csv: "spec:" + strategy("deployments: [{name: a, spec: {replicas: many}}]")},
		`deployment "a" needs a selector`:         {csv: "spec:" + strategy("deployments: [{name: a}]")},
		`deployments[0]: name "A"`:                {csv: "spec:" + strategy("deployments: [{name: A}]")},
		`two deployments are named "a"`:           {csv: "spec:" + strategy(fmt.Sprintf("deployments: ["+deployment+", "+deployment+"]", "a", "a"))},
		`serviceAccountName "a:b"`:                {csv: "spec:" + strategy("permissions: [{serviceAccountName: 'a:b'}]")},
		`owned resource "pots"`:                   {csv: "spec: {customresourcedefinitions: {owned: [{name: pots}]}}"},
		`"oven" is not one of the deployments`:    {csv: "spec:" + webhooks("deploymentName: oven")},
		`type "Audit" is none of`:                 {csv: "spec:" + webhooks("type: Audit")},
		"containerPort 70000":                     {csv: "spec:" + webhooks("containerPort: 70000")},
		"has the same generateName":               {csv: "spec:" + webhooks("", "")},
		"intercepts every API group":              {csv: "spec:" + webhooks("rules: [{apiGroups: ['*']}]")},
		"intercepts webhook configurations":       {csv: "spec:" + webhooks("rules: [{apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations]}]")},
		"conversionCRDs is empty":                 {csv: "spec:" + webhooks("type: ConversionWebhook")},
		"which the bundle lacks":                  {csv: "spec:" + webhooks("type: ConversionWebhook, conversionCRDs: [lids.example.com]")},
		"already has a conversion webhook":        {csv: "spec:" + webhooks(conversion, conversion)},
		"two deployments would share": {csv: "spec:" + webhooks("deploymentName: a.b", "deploymentName: a-b, generateName: x") +
			strategy(fmt.Sprintf("deployments: ["+deployment+", "+deployment+"]", "a.b", "a-b"))},
		`is served by both "kiln" and "oven"`: {csv: `spec: {apiservicedefinitions: {owned: [
			{group: a.b, version: v1, deploymentName: kiln}, {group: a.b, version: v1, deploymentName: oven}]}}`},
		"op/manifests/extra.yaml:1 defines too":                    {extra: []string{"{apiVersion: apps/v1, kind: Deployment, metadata: {name: kiln}}"}},
		"extra.yaml:3: home/ConfigMap/glaze differs from the one":  {extra: []string{configMap, merged(configMap, "data: {a: b}")}},
		"crd.yaml:1: CustomResourceDefinition/pots.example.com: n": {crd: "{apiVersion: apiextensions.k8s.io/v1beta1, spec: {versions: 1}}"},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := f.render()
			wantError(t, err, want)
		})
	}
}
