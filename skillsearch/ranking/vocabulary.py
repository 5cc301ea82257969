"""How much each common English term says about a request's skill. Written by `benchmarks.vocabulary`.

A small catalog's own statistics cannot tell "make" from "invoice". These were counted on other, public skills and on
model-written requests for them. Each key is a term's recall and its IDF:

- recall: of ten requests that have the term, how many need a skill whose name or description has it too
- IDF: the natural logarithm of how rare it is in names and descriptions
"""

RARE = (5, 7)  # for a term that is not listed
_TERMS = {
    (1, 2): """ask need""",
    (1, 3): """cover includ support want""",
    (1, 4): """0 advanc alway behavior compar creation current defin detail end exist explicit failur focus full get
        guidanc help high identifi input level like limit make match option path per prepar prevent produc proper real
        recommend relat result risk safe say select step summari whenev""",
    (1, 5): """10 100 20 9 actual approach appropri avail avoid b back basic boundari built button checker checklist
        choic choos cleanup clear com combin comparison confirm constraint count date day decid default deliv describ
        differ english etc exact explain field final fit flag g give hand helper https id impact inspect instead involv
        item keep know larg latest line login look lookup low main major manual minim miss move never notif number order
        pass pick place plain plus point preserv priorit prioriti propos raw recent reduc relev reliabl repeat replac
        retri return right rollback second see sensit separ short show simpl slow softwar specifi stale stop success
        suggest summar take three top touch turn two visibl well y""",
    (1, 6): """000 01 1000 12 14 18 200 2025 22 24 25 30 300 40 50 500 60 80 90 administr affect allow alon alreadi
        amount analys announc appear area around arriv assumpt asynchron attach attempt bad becom begin behind belong
        benefit big bill blocker bodi boss bring broad broken cart checkout churn cite citi column come concern concis
        concret consid consider deadlin dedupl delay destin destruct dimens discount done drop due earli effort empti
        enough entir everyth exceed expect expir explan expos exposur extra factual fall fals faster fine finish five
        forget found four front given goe good great grow happen hard heavi hidden higher highest highlight hit hold
        hour hypothes idempot ignor immedi incomplet inconsist insid introduc invalid lack last latenc later least leav
        left length less lifetim localhost lose lost made mark matter maximum mean medium menu mid min minimum minor
        minut mistak mix month movement night noth notic null old one origin outdat outlin outsid overal own owner
        ownership param parent parser part paste peopl period phone pictur piec pip placehold popul possibl precis
        prerequisit previous primari print privat proceed prod prove purpos put quarter rais rational reach redact
        redirect regul reject remain renam renew reset respect restructur reus reveal rewrit riski rollout rough row saa
        sampl seem sent sentenc settl sever shape shop shutdown sidebar signup silent six skip small sort src stand stay
        strong stuck suitabl sure symptom tell thing threshold timeout today togeth toggl total tradeoff treat tri tsx
        unavail uncertainti unclear uniqu unknown unless unsaf v1 visit visitor wait walk wall warehous warm warn way
        weak white whole worth written wrong year""",
    (1, 7): """00 02 03 120 123 3000 400 42 45 88 900 aapl abl acm afterward agre ahead aim along averag away beginn
        behav behaviour blank briefli broke calm came carri caveat chose clearer coffe colleagu colour conclus correo
        defaultazurecredenti deni die dig dollar door earlier eight everyon everywher exclud far fintech footer forev
        forti freez french friday gone got grab half halfway hide hole homepag huge hundr intend intermitt intro iphon
        john jump kick laptop late lay littl longer lot march mess monday mountain newest nice nine nobodi none often ok
        older on organis outag overwrit paragraph percent picker ping pop popup q2 q3 recipi refund repres rerun retain
        safeguard safer safest said secondari sensibl seven sit skincar slip slower slowli smaller smallest smooth
        sometim somewher spanish stella straight stronger strongest stuff succeed summaris sunset supplier suspect ten
        thirti thousand throw thursday tidi tomorrow tuesday twelv twenti twice uncertain unchang unrel unresolv usual
        versus went width worri wrote xxx yes yesterday""",
    (2, 2): """work""",
    (2, 3): """1 2 3 across add chang check complet custom first handl mention oper request requir servic set specif
        time""",
    (2, 4): """4 5 6 account activ assist authent author automat call clean common control correct descript direct
        directori e endpoint exampl extern fail follow go improv inform list live load maintain metric modifi multipl
        name note output problem profession pull question rate read readi record releas repo report safeti scope setup
        singl special start status storag target team topic usag verif verifi vs""",
    (2, 5): """15 7 8 accept act address admin align altern analyt answer approv assert assign audienc batch better
        break c calcul card case categori caus clariti close compani compat concept concurr condit confid conflict
        consum continu copi credenti criteria critic daili dashboard definit delet deliveri diagnos display draft duplic
        edg effici enabl enterpris entri especi essenti establish estim evid fact fallback filter folder free fresh
        friend futur gap gather general goal group handler header import independ initi internal label launch legaci
        locat long machin mainten measur method mobil n non o observ paramet parti past pay payment phrase prefer
        privaci protect public py quick rank readabl receiv recoveri refresh remedi resolut root sale save scale screen
        section ship side size solv split stage startup submiss submit suit switch synchron teach technolog term titl
        tracker valu variabl watch week wire""",
    (2, 6): """11 17 2026 accur addit adjust agenc ambigu arm aspect attent auditor await b2b badg bar baselin batteri
        bet beta bitcoin blue bound box breakdown bucket buffer buyer bypass cadenc callback caller canari cancel candid
        care charg chatbot clarifi classif classifi clone compet confus consol consult contradict correl counter coupl
        cpu currenc cut danger desir dialog disabl doubl dri dump durat emit energi enter es escap eth ethereum except
        exclus exercis exit expand expens fake famili feel figur filenam financ fire flat forward grace green habit hang
        happi head headlin hello hero hous hover incom increas increment inherit insert interest interpret invent
        inventori invoic jpg justifi kill kind known landscap leadership leak listen lock markup member memo messi
        mismatch modal money mood morn mous mp4 neutral nginx nois normal notifi obvious odd off offic onlin overlap
        overrid pad pagin pain partial partit paus peak pend pin placement player poll portrait potenti prefix premium
        prior probe proof prop pure random rang ratio realist rebuild recip reconcil recur redesign regener registr
        rememb repetit reproduc reproduct respond restart restrict retent revenu revis room round routin scatter scheme
        selector sell seller senior signific simplifi situat sketch sleep slug soft sol spike squar stabil stabl staff
        stakehold starter strength string studi subject suppli surviv sustain tablet talk tap teammat temporari tenant
        terminolog third timer timestamp tip tone traffic trail treatment trim true txt unexpect unnecessari unsupport
        up usernam vagu var variant vendor vertic violat volum weight welcom wide win workload wrap z""",
    (2, 7): """2024 401 800 annual arrang bottom bounc car consequ desk dropdown eat expiri german handbook healthi
        height idl introduct lower narrow pc quiet rival spent storefront strip tick tini tokyo ubuntu undefin urgent
        usd vpc workbook""",
    (3, 2): """design file manag review user workflow""",
    (3, 3): """access applic best develop error execut find fix format guid local new plan product provid run trigger
        updat valid via write""",
    (3, 4): """action appli assess auth block bug busi cach capabl client complex complianc config consist contain core
        cost coverag cross databas depend discov domain edit effect ensur environ experi flow human instruct invok job
        key languag layer layout link log logic map merg mode modul monitor navig network next organiz packag persist
        person platform polici price process profil repositori respons rule send share sourc state tabl technic text
        transform troubleshoot understand url version x""",
    (3, 5): """accuraci adapt artifact background backup balanc bot brief brows budget bump buy checkpoint claim class
        click collabor collect color comput csv dark demo desktop determin diagnost digit discuss distribut dynam
        element env export fill foundat generic govern grade growth hierarchi histori home idea industri init instanc
        intent investig isol lead lifecycl max mechan metadata microservic object onboard overview pars patch permiss
        perspect photo planner play postgr postgresql preview proactiv proven prs push queue reader reason red regress
        relationship remov repli resolv retriev reusabl role scalabl scanner scenario scratch secret sequenc sign
        similar site space speed stat strict surfac syntax synthes techniqu termin think todo transfer transit tree
        trust ts tune upload usdc util window word world writer zero""",
    (3, 6): """21 abil abstract advertis age agnost agreement air alias analyst angl append argument array arrow banner
        beat beyond bit black bottleneck btc bulk bullet byte c# cap capac cargo cast cat catch center central child
        chunk clinic clip coin compact compens consent contrast cor crash credit crm cta decor defect deliver demand
        deposit deprec depth disk distanc distinct draw easi editor elig encod enum episod eslint eu eye factor faq feat
        fee flaki font forc formal founder frequenc fund hardcod hire hot hypothesi illustr indic ingress intens
        interrupt invit japanes join judg jwt keyboard lazi legal lesson letter lib light loader loss mail marker matrix
        maven mitig moder modular monolith mount mp3 mvp namespac negat nest offer offlin opinion optimist org outcom
        pace paid panel partner password patient payload pdfs peer pixel png pnpm portabl prep preprocess privileg
        probabl promis promo propag prospect radius rbac rds recal redi redund ref reflect region reload repair replay
        resili reward robust roll scene sender sensor sequenti seri serial sharp slice slot snippet sound span speaker
        spin spot star stripe struct stub sweep symbol tab testabl tester thesi thought throughput ticket timelin tls
        travel trial trip truth uncommit unread usdt verdict vote wast yml""",
    (3, 7): """coupon entra guest hotfix useeffect water winner""",
    (4, 2): """build creat""",
    (4, 3): """analyz app audit base command comprehens configur content context data engin expert featur integr issu md
        multi open perform practic project qualiti secur strategi structur type web""",
    (4, 4): """auto backend branch browser captur codebas connect convers convert decis deep dev discoveri driven enforc
        evalu event fetch form frontend function gate health http index instal interfac librari loop master media messag
        migrat modern node page phase post program progress refactor refer render resourc rout schedul score self store
        style sync view""",
    (4, 5): """aggreg alert algorithm anthrop architect archiv art articl asset attribut awar benchmark blog book
        bootstrap brand bundl catalog charact chines commerc communic compil composit conduct construct contact cycl
        dataset de determinist diff download drift drive engag entiti expertis express extend face feed feedback financi
        fixtur global guard handoff harden host ident infer info inject inlin javascript lab land llms maco meet narrat
        natur nextj npm oauth offici opportun persona polish port posit predict present procedur properti qa refin
        regist remind revers roadmap runtim shell signal snapshot solut specialist speech static statist stock studio
        subscript swap tag tech trace transact trend triag typographi upgrad v2 webhook websit worker""",
    (4, 6): """16 aa actor adopt advisor agenda alloc alt anchor assembl attack avatar bias bind bio breakpoint camera
        cascad categor challeng cinemat coach cohort cold complaint compound confer consolid contribut cooki countri
        crate critiqu curl dead deal deck declar decod defens degrad deriv disciplin dockerfil downtim drag durabl
        editori emergenc employe en encrypt escal evolut exchang exploit factori flash gas gradient grant grid hash hint
        idiomat ingest investor journal k k8s kafka ledger leverag licens lightweight margin medic mileston mind moment
        mongo mutat near newslett orient pack panda perfect physic pod portal primit processor promot prototyp purchas
        quantum quiz quot quota race recov reserv restor rich rigor ring robot rotat runner s3 seed segment sentiment
        serv shadow shift shot signatur smoke spend spreadsheet sso stake standup statement student subtask tax
        temperatur thumbnail timezon toml transport tutori union unus upstream usabl v3 virtual weather zone zoom""",
    (4, 7): """attende reconnect smile snowflak""",
    (5, 2): """api code implement pattern test""",
    (5, 3): """analysi architectur autom compon debug deploy detect doc document framework interact model python queri
        script server session system task tool track""",
    (5, 4): """builder chain chat ci comment contract convent email fast infrastructur intellig io json keyword learn
        market op parallel power pre publish rest scan schema social sql stack standard stream token typescript unit
        visual workspac""",
    (5, 5): """android annot atom board campaign channel chart cluster communiti competit competitor craft creativ
        crypto db devic devop dispatch docker ecosystem embed frame frontmatt gateway gen gh ground headless inbox incid
        insight instagram interview iter lint lite mandatori manifest marketplac materi methodolog microsoft middlewar
        motion music orm pair pdf pool portfolio pro programmat registri remot smart solid sq sqlite stori strateg
        synthesi theme thread tier transcript universal vision vite wrapper yaml""",
    (5, 6): """19 alpha associ backlog blob blueprint boot broadcast burn canon canva caption cell certif chapter co
        cognit contributor crawl crud debt disclosur diseas dns driver earn ec emul enrich eval evolv fi fold forecast
        formula golang golden gpu greet guardrail hardwar heartbeat hydrat iam icon inspir invari invest ip journey
        kotlin la lighthous linux lo logo manipul manuscript mesh mockup monorepo mysql nich notion opt outreach p
        palett pet pi pillar pitch pitfal pm poster profit protein provis reactiv rebas receipt runbook salesforc scroll
        serverless sheet shortcut sim spring subscrib suppress survey telemetri tokio trait transcrib transpar variat
        voiceov wave xlsx xss""",
    (6, 3): """imag js optim research search ui""",
    (6, 4): """async audio cd commit coordin creator explor extract googl guidelin hook html knowledg markdown memori os
        pipelin principl prompt protocol react rust semant spec systemat templat trade""",
    (6, 5): """academ ad aesthet amazon anti appl aw bridg chrome citat compos composio cron cursor deleg diagram dotnet
        encount enhanc fastapi fundament game kubernet linkedin mac meta mock news paper proxi pytest readm resum rpc
        scrape screenshot simul slide socket solana spawn tdd toolkit train translat unifi vector vulner wallet
        websocket widget""",
    (6, 6): """axiom backtest bank bash binari blockchain circuit cn container cultur dbt decompos defi digest discord
        docstr drizzl epic excel facebook feishu finder flight flowchart fork gene glass grep hotel hunt hybrid i18n
        identif instrument iso jest lambda liquid literatur mask mermaid mini neon ocr oracl packet playbook plot r
        replic repurpos rubric ruff scientif sh shopifi slack slash ssh standalon storyboard storybook subtitl supabas
        te threat tweet vm vocal xml yield zod""",
    (6, 7): """fifti firestor""",
    (7, 1): """use""",
    (7, 2): """ai generat""",
    (7, 3): """cli git github hub""",
    (7, 4): """cloud css graph java llm nativ pr router scaffold sdk voic""",
    (7, 5): """adr anim autonom brainstorm calendar changelog compress curat django extens gpt graphql kit ml net openai
        openapi owasp prd ql rag sandbox sub telegram terraform tiktok tok ux vault""",
    (7, 6): """3d alchemi angular banana bun bus connector cours docx drug enumer figma firmwar funnel gcp gdpr geo
        gmail helm influenc kernel overlay pathway podcast pptx preset press pub pydant rail reel rls sentri sitemap
        song sprint ssr svelt svg tan tanstack tts uniswap uniti v4 v7 vitest""",
    (7, 7): """asin""",
    (8, 2): """agent""",
    (8, 3): """claud mcp""",
    (8, 4): """codex gemini orchestr plugin video""",
    (8, 5): """cloudflar copilot e2e lang nano php seo shadcn subag swarm swift tailwind tik tube twitter vercel vue
        youtub""",
    (8, 6): """ar artist chatgpt clawhub clerk dart dd erc escrow flux gitlab har jira langchain langgraph laravel
        linear lm lp notebook nuxt opencod outlook reddit reput rubi soul sqlalchemi tmux uni uv vibe wcag wechat what
        whatsapp wiki x402 zustand""",
    (8, 7): """woo woocommerc""",
    (9, 2): """skill""",
    (9, 4): """claw openclaw""",
    (9, 5): """flutter playwright rube swiftui worktre""",
    (9, 6): """agentdb bead c4 comfi conductor convex expo firecrawl lark n8n notebooklm obsidian polymarket prisma
        ralph stitch wordpress""",
    (9, 7): """faf fiftyon genkit logseq mailtrap markstream routero specdd""",
    (10, 4): """azur""",
    (10, 6): """cloudbas firebas hyper hyperfram""",
}
TERMS = {term: levels for levels, terms in _TERMS.items() for term in terms.split()}
